// Package test checks the built program against real servers, which it starts.
package test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"

	"nightload/internal/embedded"
	"nightload/internal/pg"
)

var (
	scratch string // readable by all, for the tests that run as another user
	binary  string
	shared  *server
	citus   *server // nil without citusVariable
	serial  atomic.Int64
)

func TestMain(m *testing.M) { os.Exit(runTests(m)) }

func runTests(m *testing.M) int {
	var err error
	if scratch, err = os.MkdirTemp("/tmp", "nightload-test-"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(scratch)
	binary = filepath.Join(scratch, "bin", "nightload")
	if err = os.Chmod(scratch, 0o755); err == nil {
		err = build(binary)
	}
	if err == nil {
		citus, err = citusCluster()
	}
	if err == nil {
		shared, err = startServer()
	}
	if err != nil {
		log.Print(err)
		return 1
	}
	defer shared.stop()
	return m.Run()
}

func build(path string, flags ...string) error {
	cmd := exec.Command("go", append(append([]string{"build", "-o", path}, flags...), "../cmd/nightload")...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return nil
}

// server is a PostgreSQL cluster with the two unprivileged roles that the docs describe.
type server struct {
	*embedded.Cluster
	admin string   // the superuser's connection string; a later keyword overrides an earlier one
	nodes []string // of a Citus cluster, as host|port, the coordinator first
}

func startServer() (*server, error) {
	ctx := context.Background()
	s := &server{Cluster: &embedded.Cluster{Dir: filepath.Join(scratch, fmt.Sprint("pg", serial.Add(1)))}}
	var err error
	s.admin, err = s.Database(ctx, "admin", func(c *pg.Conn) error {
		for _, sql := range []string{"ALTER SYSTEM SET fsync = off", "SELECT pg_reload_conf()",
			"CREATE ROLE loader LOGIN; CREATE ROLE reader LOGIN IN ROLE pg_read_all_data; CREATE ROLE analyst LOGIN"} {
			if err := c.Exec(ctx, sql); err != nil {
				return err
			}
		}
		return nil
	})
	return s, err
}

// ownServer is a server that a test may crash.
func ownServer(t *testing.T) *server {
	t.Helper()
	s, err := startServer()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.stop)
	return s
}

func (s *server) stop() { _, _ = s.Stop(context.Background()) }
