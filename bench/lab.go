package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"nightload/internal/embedded"
	"nightload/internal/pg"
)

// lab is the one server that all contenders share, and a scratch folder.
type lab struct {
	dir, binary string
	cluster     *embedded.Cluster
	socket      string // the server's folder
	rounds      int
	peakMB      int64 // of nightload's runs since it was last read
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Panic(err) // so that the server is stopped
	}
}

func newLab(binary string, rounds int) *lab {
	ctx := context.Background()
	l := &lab{dir: must(os.MkdirTemp("/tmp", "nightload-bench-")), binary: must(filepath.Abs(binary)), rounds: rounds}
	l.cluster, l.socket = &embedded.Cluster{Dir: l.dir + "/pg"}, l.dir+"/pg/postgres/data"
	must(l.cluster.Database(ctx, "admin", func(c *pg.Conn) error {
		for _, setting := range []string{"shared_buffers = '2GB'", "maintenance_work_mem = '512MB'", "max_wal_size = '16GB'", "checkpoint_timeout = '1h'", "autovacuum_naptime = '2s'"} {
			check(c.Exec(ctx, "ALTER SYSTEM SET "+setting))
		}
		return nil
	}))
	must(l.cluster.Stop(ctx))
	must(l.cluster.Database(ctx, "admin", nil))
	return l
}

func (l *lab) close() {
	_, _ = l.cluster.Stop(context.Background())
	_ = os.RemoveAll(l.dir)
}

func (l *lab) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = l.dir, append(os.Environ(), "PGHOST="+l.socket, "PGUSER=postgres", "PGPORT=5432")
	return cmd
}

func output(cmd *exec.Cmd) string {
	out, err := cmd.CombinedOutput()
	if err != nil {
		log.Panicf("%s: %v\n%s", cmd.Args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// sql runs statements in psql, each by itself.
func (l *lab) sql(database string, statements ...string) string {
	args := []string{"-XAtq", "-v", "ON_ERROR_STOP=1", "-d", database}
	for _, s := range statements {
		args = append(args, "-c", s)
	}
	return output(l.command("psql", args...))
}

// pipe joins a COPY out of one database to statements that end in a COPY into another.
func (l *lab) pipe(from, copyOut, to, copyIn string) {
	output(l.command("bash", "-c", `set -o pipefail; psql -Xq -d "$1" -c "$2" | psql -Xq -d "$3" -c "$4"`, "", from, copyOut, to, copyIn))
}

func (l *lab) recreate(database string, statements ...string) {
	l.sql("admin", "DROP DATABASE IF EXISTS "+database, "CREATE DATABASE "+database)
	if len(statements) > 0 {
		l.sql(database, statements...)
	}
}

// project writes a nightload project with default settings, and migrates a new warehouse for it.
func (l *lab) project(schema string, files map[string]string) {
	check(os.RemoveAll(l.dir + "/project"))
	l.recreate("nightload")
	l.write("config.toml", "name = 'bench'\nwarehouse.url = 'dbname=nightload'\nsources.src.url = '${SOURCE:-dbname=src}'\nsources.files.url = 'file:../files'\n")
	l.write(".env", "")
	l.write("migrations/00001_schema.sql", "-- +goose Up\n"+schema)
	for path, text := range files {
		l.write(path, text)
	}
	l.nightload("migrate", "up")
}

func (l *lab) write(path, text string) {
	path = filepath.Join(l.dir, "project", path)
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, []byte(text), 0o644))
}

func (l *lab) nightload(args ...string) {
	cmd := l.command(l.binary, append(args, "--config", "project/config.toml")...)
	output(cmd)
	l.peakMB = max(l.peakMB, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10)
}

// contender is one way to do a workload.
type contender struct {
	name    string
	prepare func() // not timed; may be nil
	run     func()
	// result is the database that must then agree with the first contender's; empty for none.
	result string
}

// race times the contenders in turn, round after round, and prints their
// medians. before, if not nil, starts each round; checksum compares the results.
func (l *lab) race(workload, checksum string, before func(), contenders ...contender) {
	times := make([][]float64, len(contenders))
	l.peakMB = 0
	for range l.rounds {
		if before != nil {
			before()
		}
		want := ""
		for i, c := range contenders {
			if c.prepare != nil {
				c.prepare()
			}
			l.settle()
			start := time.Now()
			c.run()
			times[i] = append(times[i], time.Since(start).Seconds())
			if c.result == "" {
				continue
			}
			if got := l.sql(c.result, checksum); want == "" {
				want = got
			} else if got != want {
				log.Panicf("%s: %s gives %s, not %s", workload, c.name, got, want)
			}
		}
	}
	var others []string
	var median float64
	for i, c := range contenders {
		slices.Sort(times[i])
		if t := times[i][len(times[i])/2]; i == 0 {
			median = t
		} else {
			others = append(others, fmt.Sprintf("%s %.2f s (%.2fx)", c.name, t, t/median))
		}
	}
	fmt.Printf("| %s | %.2f s | %d MB | %s |\n", workload, median, l.peakMB, strings.Join(others, ", "))
	if *verbose {
		fmt.Println(times, "\n", l.sql("nightload", "SELECT step, duration, rows_read, rows_written, detail->'seconds' FROM etl.step_log WHERE run_id = (SELECT max(run_id) FROM etl.run_log) ORDER BY started_at LIMIT 12"))
	}
}

// settle lets the last contender's background work end before the next is timed.
func (l *lab) settle() {
	for l.sql("admin", "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'autovacuum worker'") != "0" {
		time.Sleep(200 * time.Millisecond)
	}
	l.sql("admin", "CHECKPOINT")
}
