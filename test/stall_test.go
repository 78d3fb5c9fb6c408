package test

import (
	"fmt"
	"net"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// relay passes connections on to a server, until they are cut as by a firewall: with no word to either end.
type relay struct {
	address  string
	accepted atomic.Int64
	cutUpTo  atomic.Int64 // the connections up to this number carry nothing more
}

func newRelay(t *testing.T, network, target string) *relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	r := &relay{address: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial(network, target)
			if err != nil {
				_ = client.Close()
				continue
			}
			number := r.accepted.Add(1)
			go r.pass(number, client, server)
			go r.pass(number, server, client)
		}
	}()
	return r
}

func (r *relay) pass(number int64, from, to net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if number > r.cutUpTo.Load() {
			_, _ = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

// stallable is a source whose staging.t, of one row, waits while a gate is shut.
type stallable struct {
	shut, open func()
	waiting    func() bool
	// freeze sends a signal to the process that runs the query. It is nil where a stopped one cannot be told from a busy one.
	freeze func(syscall.Signal)
}

func checkStalls(w *world, link *relay, s stallable) {
	start := func() *process {
		s.shut()
		p := w.start("run")
		eventually(w.t, "the query", s.waiting)
		return p
	}
	recovers := func(p *process) {
		if out := w.expect(0, p); !strings.Contains(out, "the source has stalled") {
			w.t.Fatalf("no stall is reported:\n%s", out)
		}
		w.want("SELECT count(*) FROM staging.t", "1")
	}

	// A query that is alive outlasts any number of probes, each of which is a connection.
	p := start()
	before := link.accepted.Load()
	eventually(w.t, "four probes", func() bool { return link.accepted.Load() >= before+4 })
	s.open()
	if out := w.expect(0, p); strings.Contains(out, "stalled") {
		w.t.Fatalf("a slow query was stopped:\n%s", out)
	}

	// The answer is lost on the way.
	p = start()
	link.cutUpTo.Store(link.accepted.Load())
	s.open()
	recovers(p)

	if s.freeze == nil {
		return
	}
	// The process is stopped.
	p = start()
	s.freeze(syscall.SIGSTOP)
	defer s.freeze(syscall.SIGCONT)
	eventually(w.t, "the stall", func() bool { return strings.Contains(p.output(), "stalled") })
	s.freeze(syscall.SIGCONT)
	s.open()
	recovers(p)
}

func TestSourceStalls(t *testing.T) {
	t.Parallel()
	own := ownServerOf(t, sourceBin)
	link := newRelay(t, "unix", own.publish(t)+"/.s.PGSQL.5432")
	w := newWorld(t, "-- sql/staging/t.sql --\nSELECT 1 AS id WHERE pg_advisory_xact_lock_shared(1) IS NOT NULL", own, shared)
	w.useSource(fmt.Sprintf("url = 'postgres://reader@%s/%s?sslmode=disable'\nstall_timeout = '1s'", link.address, w.source.name))
	var backend int
	s := stallable{
		shut: func() { w.open("gate", w.source.as("postgres"), "SELECT pg_advisory_xact_lock(1)") },
		open: func() { w.end("gate") },
		waiting: func() bool {
			backend, _ = strconv.Atoi(w.src("SELECT pid FROM pg_stat_activity WHERE wait_event = 'advisory'"))
			return backend > 0
		},
	}
	if runtime.GOOS == "linux" {
		s.freeze = func(signal syscall.Signal) { _ = syscall.Kill(backend, signal) }
	}
	checkStalls(w, link, s)
}

func TestProgramStalls(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "-- sql/staging/t.sql --\nCREATE TABLE staging.t (id int)", shared, shared)
	w.useSource("command = ['bash', 'program']\nstall_timeout = '2s'")
	w.write("program", "echo id; echo 1; echo waiting >&2; sleep 600")
	w.says(1, "it has stalled: for 2s it printed nothing", "run")

	// One that reports progress or computes may take longer than the timeout.
	ways := []string{"echo . >&2; sleep 0.1"}
	if runtime.GOOS == "linux" {
		ways = append(ways, ":")
	}
	for _, busy := range ways {
		w.write("program", "while [ $SECONDS -lt 4 ]; do "+busy+"; done; echo id; echo 1")
		w.run("run")
		w.want("TABLE staging.t", "1")
	}
}
