package location

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"sync"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
)

// remote is a folder on an SFTP server.
type remote struct {
	url     *url.URL
	project *project.Project
	config  *project.Source

	mu      sync.Mutex
	current *session
}

// session is one connection.
type session struct {
	*sftp.Client
	link *ssh.Client
	root string
}

func (r *remote) Identity() string { return "sftp://" + r.url.Host + r.url.Path }

func (r *remote) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != nil {
		_ = r.current.link.Close()
		r.current = nil
	}
}

// do runs fn on the session, which is cut if ctx ends meanwhile.
func (r *remote) do(ctx context.Context, name string, fn func(*session) error) (err error) {
	r.mu.Lock()
	if r.current == nil {
		r.current, err = r.dial(ctx)
	}
	s := r.current
	if r.mu.Unlock(); err == nil {
		defer context.AfterFunc(ctx, func() { _ = s.link.Close() })()
		err = fn(s)
	}
	if errors.Is(err, sftp.ErrSSHFxConnectionLost) || s != nil && pg.Transient(err) {
		r.Close()
		err = pg.Passing(err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path.Join(r.url.Host, r.url.Path, name), err)
	}
	return nil
}

func (s *session) readDir(dir string) ([]fs.FileInfo, error) {
	return s.ReadDir(path.Join(s.root, dir))
}

func (s *session) stat(name string) (fs.FileInfo, error) { return s.Stat(path.Join(s.root, name)) }

// SFTP gives only the time of the last write, in whole seconds.
func (s *session) stamp(info fs.FileInfo) string {
	if time.Since(info.ModTime()) < 3*time.Second {
		return ""
	}
	return fmt.Sprint(info.ModTime().Unix())
}

func (r *remote) List(ctx context.Context, dir string, depth int) (files []source.File, err error) {
	err = r.do(ctx, dir, func(s *session) error {
		files, err = walk(s, dir, depth)
		return err
	})
	return files, err
}

// Open streams the file through a pipe, as only WriteTo keeps many requests in flight.
func (r *remote) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	pr, pw := io.Pipe()
	go func() {
		pw.CloseWithError(r.do(ctx, name, func(s *session) error {
			f, err := s.Open(path.Join(s.root, name))
			if err != nil {
				return err
			}
			defer f.Close()
			_, err = f.WriteTo(pw)
			return err
		}))
	}()
	buffered := bufio.NewReader(pr)
	if _, err := buffered.Peek(1); err != nil && err != io.EOF { // a wrapped EOF is a lost connection
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{buffered, pr}, nil
}

func (r *remote) Put(ctx context.Context, name string, from *os.File) error {
	return r.do(ctx, name, func(s *session) error {
		target := path.Join(s.root, name)
		if err := s.MkdirAll(path.Dir(target)); err != nil {
			return err
		}
		draft, err := s.Create(path.Join(path.Dir(target), ".nightload-"+rand.Text()))
		if err != nil {
			return err
		}
		_, err = draft.ReadFrom(from)
		if err = errors.Join(err, draft.Close()); err == nil {
			if _, replaces := s.HasExtension("posix-rename@openssh.com"); replaces {
				err = s.PosixRename(draft.Name(), target)
			} else {
				err = s.Rename(draft.Name(), target)
			}
		}
		if err != nil {
			_ = s.Remove(draft.Name())
		}
		return err
	})
}
