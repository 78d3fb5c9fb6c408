package location

import (
	"bufio"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/user"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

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

func (r *remote) dial(ctx context.Context) (*session, error) {
	me, err := user.Current()
	if err != nil {
		return nil, err
	}
	home, _ := os.UserHomeDir()
	address := net.JoinHostPort(r.url.Hostname(), cmp.Or(r.url.Port(), "22"))
	known := r.project.Path(cmp.Or(r.config.KnownHosts, home+"/.ssh/known_hosts"))
	config := &ssh.ClientConfig{User: cmp.Or(r.url.User.Username(), me.Username)}
	if config.HostKeyCallback, err = knownhosts.New(known); err != nil {
		return nil, fmt.Errorf("reading known_hosts: %w", err)
	}
	config.HostKeyAlgorithms = knownAlgorithms(config.HostKeyCallback, address)
	signers, done, err := r.signers(home)
	if err != nil {
		return nil, err
	}
	defer done()
	config.Auth = []ssh.AuthMethod{ssh.PublicKeys(signers...)}
	conn, err := (&net.Dialer{Timeout: 15 * time.Second}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	link, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if refused, ok := errors.AsType[*knownhosts.KeyError](err); ok && len(refused.Want) == 0 {
		return nil, fmt.Errorf("the host is not in %s: check its key, and add it with ssh-keyscan", known)
	} else if ok {
		return nil, fmt.Errorf("the host's key is not the one in %s, so nothing was sent: find out why it changed", known)
	} else if err != nil {
		return nil, err
	}
	s := &session{link: ssh.NewClient(link, channels, requests), root: cmp.Or(r.url.Path, ".")}
	if rest, inHome := strings.CutPrefix(s.root, "/~"); inHome {
		s.root = "." + rest
	}
	if s.Client, err = sftp.NewClient(s.link, sftp.UseConcurrentWrites(true)); err != nil {
		return nil, errors.Join(err, s.link.Close())
	}
	return s, conn.SetDeadline(time.Time{})
}

// knownAlgorithms lists the types of the host's known keys; otherwise the server might offer another, and be refused.
func knownAlgorithms(check ssh.HostKeyCallback, address string) (algorithms []string) {
	stranger, _ := ssh.NewPublicKey(ed25519.PublicKey(make([]byte, ed25519.PublicKeySize)))
	if refused, ok := errors.AsType[*knownhosts.KeyError](check(address, &net.TCPAddr{}, stranger)); ok {
		for _, known := range refused.Want {
			if known.Key.Type() == ssh.KeyAlgoRSA {
				algorithms = append(algorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
			}
			algorithms = append(algorithms, known.Key.Type())
		}
	}
	return algorithms
}

// signers are the configured key, or else the usual ones and the agent's. done closes the agent.
func (r *remote) signers(home string) (signers []ssh.Signer, done func(), err error) {
	done = func() {}
	paths := []string{r.config.Key}
	if r.config.Key == "" {
		paths = []string{home + "/.ssh/id_ed25519", home + "/.ssh/id_ecdsa", home + "/.ssh/id_rsa"}
		if conn, err := net.Dial("unix", os.Getenv("SSH_AUTH_SOCK")); err == nil {
			signers, _ = agent.NewClient(conn).Signers()
			done = func() { _ = conn.Close() }
		}
	}
	for _, name := range paths {
		text, err := os.ReadFile(r.project.Path(name))
		var signer ssh.Signer
		if err == nil {
			signer, err = ssh.ParsePrivateKey(text)
		}
		if err == nil {
			signers = append(signers, signer)
		} else if r.config.Key != "" {
			return nil, nil, fmt.Errorf("key %s: %w", name, err)
		}
	}
	if len(signers) == 0 {
		done()
		return nil, nil, errors.New("there is no SSH key: set key to a private key's file in this source")
	}
	return signers, done, nil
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
