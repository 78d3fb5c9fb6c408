package location

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"strings"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"
)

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
