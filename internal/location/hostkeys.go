package location

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

var certificateAlgorithms = []string{
	ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01,
	ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01,
}

// knownHost is what a known_hosts file says of one host.
type knownHost struct {
	file      string
	address   string // as the file lists it
	lookUp    ssh.HostKeyCallback
	keys      []ssh.PublicKey
	authority bool // a @cert-authority line covers it
}

func readKnownHost(file, host, port string) (*knownHost, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("reading known_hosts: %w: set known_hosts in this source to a file that lists the host", err)
	}
	h := &knownHost{file: file}
	if h.lookUp, err = knownhosts.New(file); err != nil {
		return nil, fmt.Errorf("reading known_hosts: %w", err)
	}
	lines := strings.Split(string(text), "\n")
	for _, port := range []string{port, "22"} { // like ssh, it falls back on the lines that have no port
		h.address = net.JoinHostPort(host, port)
		entries := h.entries()
		for _, entry := range entries {
			if entry.Line <= len(lines) && strings.HasPrefix(strings.TrimSpace(lines[entry.Line-1]), "@cert-authority") {
				h.authority = true
			} else {
				h.keys = append(h.keys, entry.Key)
			}
		}
		if len(entries) > 0 {
			break
		}
	}
	return h, nil
}

// entries are the file's lines for the host, which the library tells only when it refuses a key.
func (h *knownHost) entries() []knownhosts.KnownKey {
	stranger, _ := ssh.NewPublicKey(ed25519.PublicKey(make([]byte, ed25519.PublicKeySize)))
	if refused, ok := errors.AsType[*knownhosts.KeyError](h.lookUp(h.address, &net.TCPAddr{}, stranger)); ok {
		return refused.Want
	}
	return nil
}

// algorithms puts first the kinds of key that can be checked. Otherwise the server might offer another, and be refused.
func (h *knownHost) algorithms() []string {
	var algorithms []string
	if h.authority {
		algorithms = slices.Clone(certificateAlgorithms)
	}
	for _, key := range h.keys {
		if key.Type() == ssh.KeyAlgoRSA {
			algorithms = append(algorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		}
		algorithms = append(algorithms, key.Type())
	}
	return append(algorithms, ssh.SupportedAlgorithms().HostKeys...)
}

// check accepts a certificate from one of the host's authorities, or one of its keys, also inside another certificate.
func (h *knownHost) check(_ string, peer net.Addr, key ssh.PublicKey) error {
	revoked := func(key ssh.PublicKey) bool {
		_, is := errors.AsType[*knownhosts.RevokedError](h.lookUp(h.address, peer, key))
		return is
	}
	var badCertificate error
	if certificate, ok := key.(*ssh.Certificate); ok {
		badCertificate = h.lookUp(h.address, peer, certificate)
		if badCertificate == nil {
			return nil
		}
		if revoked(certificate.SignatureKey) {
			return fmt.Errorf("the authority that signed the host's key is revoked in %s, so nothing was sent", h.file)
		}
		key = certificate.Key
	}
	listed := slices.ContainsFunc(h.keys, func(known ssh.PublicKey) bool { return slices.Equal(known.Marshal(), key.Marshal()) })
	switch {
	case revoked(key):
		return fmt.Errorf("the host's key is revoked in %s, so nothing was sent", h.file)
	case listed:
		return nil
	case len(h.keys) > 0:
		return fmt.Errorf("the host's key is not the one in %s, so nothing was sent: find out why it changed", h.file)
	case h.authority && badCertificate != nil:
		return fmt.Errorf("the host's certificate is not valid by %s, so nothing was sent: %w", h.file, badCertificate)
	}
	return fmt.Errorf("the host is not in %s: check its key, and add it with ssh-keyscan", h.file)
}
