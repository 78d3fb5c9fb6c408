package test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// certificate is a certificate with its key.
type certificate struct {
	*x509.Certificate
	key *ecdsa.PrivateKey
}

// issue makes a certificate for 127.0.0.1 and db.invalid that ca signs, or without one, an authority's own.
func issue(t *testing.T, name string, ca *certificate) *certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	c := &certificate{&x509.Certificate{Subject: pkix.Name{CommonName: name}}, key}
	c.NotBefore, c.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	if ca == nil {
		ca, c.IsCA, c.BasicConstraintsValid, c.KeyUsage = c, true, true, x509.KeyUsageCertSign
	} else {
		c.IPAddresses, c.DNSNames = []net.IP{net.IPv4(127, 0, 0, 1)}, []string{"db.invalid"}
	}
	der, err := x509.CreateCertificate(rand.Reader, c.Certificate, ca.Certificate, key.Public(), ca.key)
	if err == nil {
		c.Certificate, err = x509.ParseCertificate(der)
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *certificate) pem() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})
}

// The passwords have the two characters that .pgpass must escape.
const (
	loaderPassword = `hunter2:lo\ader`
	readerPassword = `hunter2:re\ader`
)

// tlsServer takes TCP connections on 127.0.0.1, but only with TLS and SCRAM.
func tlsServer(t *testing.T, bin string, ca *certificate) (s *server, port string) {
	t.Helper()
	s, port = ownServerOf(t, bin), freePort(t)
	query(t, s.admin, fmt.Sprintf(`SET password_encryption = 'scram-sha-256';
		ALTER ROLE loader PASSWORD '%s'; ALTER ROLE reader PASSWORD '%s'`, loaderPassword, readerPassword))
	s.stop()
	own, data := issue(t, "server", ca), filepath.Join(s.Dir, "postgres", "data")
	key, err := x509.MarshalPKCS8PrivateKey(own.key)
	if err != nil {
		t.Fatal(err)
	}
	info, _ := os.Stat(data)
	for name, text := range map[string][]byte{
		"server.crt":           own.pem(),
		"server.key":           pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		"pg_hba.conf":          []byte("local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n"),
		"postgresql.auto.conf": []byte("fsync = off\nssl = on\nlisten_addresses = '127.0.0.1'\nport = " + port + "\n"),
	} {
		path := filepath.Join(data, name)
		if err := errors.Join(os.WriteFile(path, text, 0o600), os.Chown(path, int(info.Sys().(*syscall.Stat_t).Uid), -1)); err != nil {
			t.Fatal(err)
		}
	}
	// The socket is named after the port, and the tests' own sessions use the usual name.
	err = os.Symlink(".s.PGSQL."+port, filepath.Join(data, ".s.PGSQL.5432"))
	if err == nil {
		_, err = s.Database(context.Background(), "admin", nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	return s, port
}

// cancelled counts the statements that a cancel request stopped, as against those whose client just went away.
func (s *server) cancelled() int {
	text, _ := os.ReadFile(filepath.Join(s.Dir, "postgres.log"))
	return strings.Count(string(text), "canceling statement due to user request")
}

// tlsWorld is a world whose two servers take only TLS. It keeps all that the program has said.
type tlsWorld struct {
	*world
	sourcePort, warehousePort string
	said                      strings.Builder
}

// trust sets the authorities' files. One address is a URL and the other keywords.
func (w *tlsWorld) trust(sourceCA, warehouseCA string) {
	const verify = "sslmode=verify-full"
	w.env = append(w.env,
		fmt.Sprintf("SRC=host=127.0.0.1 port=%s dbname=%s user=reader %s sslrootcert=%s", w.sourcePort, w.source.name, verify, sourceCA),
		fmt.Sprintf("WH=postgres://loader@127.0.0.1:%s/%s?%s&sslrootcert=%s", w.warehousePort, w.warehouse.name, verify, warehouseCA))
}

func (w *tlsWorld) passwords(reader, loader string) {
	escape := strings.NewReplacer(`\`, `\\`, `:`, `\:`).Replace
	text := fmt.Sprintf("*:%s:*:reader:%s\n127.0.0.1:%s:*:loader:%s\n", w.sourcePort, escape(reader), w.warehousePort, escape(loader))
	if err := os.WriteFile(w.dir+"/.pgpass", []byte(text), 0o600); err != nil {
		w.t.Fatalf("%v", err)
	}
}

func (w *tlsWorld) says(status int, want string, args ...string) {
	out := w.expect(status, w.start(args...))
	w.said.WriteString(out)
	if !strings.Contains(out, want) || strings.Contains(out, "trying again") {
		w.t.Fatalf("%s should say %q at the first attempt:\n%s", args, want, out)
	}
}

// checkCancelling has SIGTERM cancel a statement on either server, and a migration.
func (w *tlsWorld) checkCancelling() {
	for _, slow := range []struct {
		on         *server
		file, text string
	}{
		{w.source.server, "sql/staging/slow.sql", "SELECT 1 AS one FROM pg_sleep(600)"},
		{w.warehouse.server, "sql/marts/slow.sql", "SELECT 1 AS one FROM pg_sleep(600)"},
		{w.warehouse.server, "migrations/00002_slow.sql", "-- +goose Up\nSELECT pg_sleep(600);"},
	} {
		w.write(slow.file, slow.text)
		before, p := slow.on.cancelled(), w.start("run")
		const sleeperSQL = "SELECT ssl FROM pg_stat_activity JOIN pg_stat_ssl USING (pid) WHERE wait_event = 'PgSleep'"
		eventually(w.t, slow.file, func() bool { return query(w.t, slow.on.admin, sleeperSQL) == "t" })
		_ = p.Process.Signal(syscall.SIGTERM)
		w.said.WriteString(w.expect(1, p))
		eventually(w.t, "the cancelling of "+slow.file, func() bool { return slow.on.cancelled() > before })
		_ = os.Remove(filepath.Join(w.dir, slow.file))
	}
}

// checkOptions tries the options of libpq's that the driver does not know.
func (w *tlsWorld) checkOptions() {
	const harmless = "keepalives=1 keepalives_idle=30 keepalives_interval=5 keepalives_count=3 gssencmode=prefer sslcompression=1 " +
		"load_balance_hosts=random fallback_application_name=etl "
	use := func(options string) {
		w.env = append(w.env, fmt.Sprintf("SRC=%sport=%s dbname=%s user=reader sslmode=verify-full sslrootcert=ca.pem %s",
			harmless, w.sourcePort, w.source.name, options))
	}
	w.write("sql/staging/tls.sql", "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
	for options, version := range map[string]string{
		"hostaddr=127.0.0.1 ssl_min_protocol_version=TLSv1.3":                 "TLSv1.3",
		"host=db.invalid hostaddr=127.0.0.1 ssl_max_protocol_version=TLSv1.2": "TLSv1.2",
	} {
		use(options)
		w.says(0, "staging.tls", "run", "--select", "staging.tls")
		w.want("TABLE staging.tls", version)
	}
	use("host=other.invalid hostaddr=127.0.0.1")
	w.says(1, "not other.invalid", "run", "--select", "staging.tls")
	use("host=127.0.0.1 gssencmode=require")
	w.says(2, "gssencmode cannot be honoured", "run")
	use("host=127.0.0.1 passwd=hunter2")
	w.says(2, "the option is spelt password", "explain")
	w.trust("ca.pem", "ca.pem")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	ca := issue(t, "trusted", nil)
	source, sourcePort := tlsServer(t, sourceBin, ca)
	warehouse, warehousePort := tlsServer(t, warehouseBin, ca)
	w := &tlsWorld{world: newWorld(t, gated, source, warehouse), sourcePort: sourcePort, warehousePort: warehousePort}
	says, trust, passwords := w.says, w.trust, w.passwords
	w.write("ca.pem", string(ca.pem()))
	w.write("other.pem", string(issue(t, "other", nil).pem()))
	w.env = append(w.env, "PGPASSFILE="+w.dir+"/.pgpass", "PGPASSWORD=")
	trust("ca.pem", "ca.pem")
	passwords(readerPassword, loaderPassword)

	says(0, "00001_schema", "migrate", "up")
	says(0, "25,000", "run")
	w.src("UPDATE t SET v = 'second', n = 2 WHERE id = 1")
	says(0, "1 written", "run")
	says(0, "dwh.t", "explain")
	const session = "SELECT current_user, ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
	says(0, "loader|t", "shell", "--", "-XAtw", "-c", session)
	says(0, "reader|t", "shell", "src", "--", "-XAtw", "-c", session)
	w.oracle()

	w.checkCancelling()
	w.checkOptions()

	passwords("hunter3", loaderPassword)
	says(1, `password authentication failed for user "reader"`, "run")
	passwords(readerPassword, "hunter3")
	says(1, `password authentication failed for user "loader"`, "run")
	says(2, `password authentication failed for user "loader"`, "shell", "--", "-Xw", "-c", session) // psql's own status
	passwords(readerPassword, loaderPassword)
	trust("other.pem", "ca.pem")
	says(1, "certificate signed by unknown authority", "run")
	trust("ca.pem", "other.pem")
	says(1, "certificate signed by unknown authority", "run")
	says(1, "certificate signed by unknown authority", "migrate", "up")
	says(2, "certificate verify failed", "shell", "--", "-Xw", "-c", session)
	trust("ca.pem", "missing.pem")
	says(2, "missing.pem", "run")

	logged := w.read("logs/nightload.jsonl") + w.wh("SELECT r::text FROM etl.run_log r UNION ALL SELECT s::text FROM etl.step_log s")
	if all := w.said.String() + logged; strings.Contains(all, "hunter") {
		t.Errorf("a password shows:\n%s", all)
	}
}
