package location

import (
	"errors"
	"io"
	"net"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pkg/sftp"
)

// strictServer is an SFTP server without OpenSSH's rename, which opens no file for both reading and writing.
type strictServer struct {
	sftp.Handlers
	// refuseDraft, if set, fails the rename that would put a new file in place.
	refuseDraft bool
	draft       string
}

func (s *strictServer) Filewrite(r *sftp.Request) (io.WriterAt, error) {
	if r.Pflags().Read {
		return nil, sftp.ErrSSHFxOpUnsupported
	}
	s.draft = r.Filepath
	return s.FilePut.Filewrite(r)
}

func (s *strictServer) Filecmd(r *sftp.Request) error {
	if s.refuseDraft && r.Method == "Rename" && r.Filepath == s.draft {
		return errors.New("over quota")
	}
	return s.FileCmd.Filecmd(r)
}

// slowConn pauses before each of the server's writes.
type slowConn struct {
	net.Conn
	pause func()
}

func (c slowConn) Write(p []byte) (int, error) {
	c.pause()
	return c.Conn.Write(p)
}

// pipedRemote is a location whose session is with a strictServer in memory.
func pipedRemote(t *testing.T, pause func()) (*remote, *strictServer) {
	t.Helper()
	near, far := net.Pipe()
	strict := &strictServer{Handlers: sftp.InMemHandler()}
	handlers := sftp.Handlers{FileGet: strict.FileGet, FilePut: strict, FileCmd: strict, FileList: strict.FileList}
	go func() { _ = sftp.NewRequestServer(slowConn{far, pause}, handlers).Serve() }()
	s := &session{root: "/", close: func() { _ = near.Close() }}
	s.watchdog = &watchdog{limit: testStallTimeout, abort: s.close}
	must(t, s.speak(near, near))
	r := &remote{url: &url.URL{Host: "mock"}, current: s}
	t.Cleanup(r.Close)
	return r, strict
}

func TestSFTPReplacesWithoutPosixRename(t *testing.T) {
	r, server := pipedRemote(t, func() {})
	must(t, put(t, r, "out/a.csv", "first"))
	must(t, put(t, r, "out/a.csv", "second"))
	server.refuseDraft = true
	wantError(t, put(t, r, "out/a.csv", "third"), "over quota")
	if got := contents(t, r, "out/*") + contents(t, r, "out/.*"); got != "second" {
		t.Errorf("the folder holds %q", got)
	}

	server.refuseDraft = false
	if err := put(t, r, "out", "a file in a folder's place"); err == nil || contents(t, r, "out/*") != "second" {
		t.Errorf("a folder was replaced: %v", err)
	}
}

func TestSFTPStalls(t *testing.T) {
	for name, operation := range map[string]func(*testing.T, *remote) error{
		"list": func(t *testing.T, r *remote) error {
			_, err := r.List(t.Context(), ".", 1)
			return err
		},
		"read": func(t *testing.T, r *remote) error {
			_, err := get(t, r, "a")
			return err
		},
		"write": func(t *testing.T, r *remote) error { return put(t, r, "b", strings.Repeat("x", 1<<20)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				answers := make(chan struct{}, 1000)
				allow := func(n int) {
					for range n {
						answers <- struct{}{}
					}
				}
				defer time.Sleep(time.Minute) // for the writes that the server has queued
				defer close(answers)
				allow(cap(answers))
				r, _ := pipedRemote(t, func() { <-answers })
				must(t, put(t, r, "a", strings.Repeat("x", 1<<20)))
				for len(answers) > 0 {
					<-answers
				}
				allow(map[string]int{"list": 1, "read": 20, "write": 10}[name]) // so that it stops halfway
				wantStall(t, operation(t, r))
				if r.current != nil {
					t.Error("the session is kept for the next attempt")
				}
			})
		})
	}
}

func TestSFTPSlowButAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := pipedRemote(t, func() { time.Sleep(testStallTimeout - time.Second) })
		want := strings.Repeat("x", 1<<20)
		must(t, put(t, r, "a", want))
		time.Sleep(2 * testStallTimeout) // an idle session waits for nothing
		body, err := r.Open(t.Context(), "a")
		must(t, err)
		defer body.Close()
		time.Sleep(1000 * testStallTimeout) // the consumer takes longer than all that the server has been asked for
		text, err := io.ReadAll(body)
		if err != nil || string(text) != want {
			t.Errorf("got %d bytes, %v", len(text), err)
		}
	})
}
