package test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// failingS3 serves one object. Halfway through it, it goes silent the first time and hangs up the second.
func failingS3(t *testing.T, key string, content []byte) (endpoint string) {
	t.Helper()
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, key) {
			fmt.Fprintf(w, "<ListBucketResult><Contents><Key>%s</Key><Size>%d</Size></Contents></ListBucketResult>", key, len(content))
			return
		}
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		attempt := requests.Add(1)
		if attempt > 2 {
			_, _ = w.Write(content)
			return
		}
		_, _ = w.Write(content[:len(content)/2])
		_ = http.NewResponseController(w).Flush()
		if attempt == 1 {
			<-r.Context().Done()
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestStalledOrCutS3BodyIsReadAgain(t *testing.T) {
	t.Parallel()
	const rows = 100_000
	csv := []byte("id\n" + strings.Repeat("1\n", rows))
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(csv)
	_ = packer.Close()
	for key, content := range map[string][]byte{
		"a.csv":    csv,
		"a.csv.gz": packed.Bytes(),
		"a.jsonl":  []byte(strings.Repeat(`{"id": 1}`+"\n", rows)),
		"a.json":   []byte("[" + strings.Repeat(`{"id": 1},`, rows-1) + `{"id": 1}]`),
	} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, "-- sql/staging/a.sql --\n-- @files = '*'\nCREATE TABLE staging.a (id int);", shared, shared)
			w.useSource("stall_timeout = '1s'\nurl = 's3://drop?region=eu-south-1&endpoint="+failingS3(t, key, content)+"'",
				"AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=secret", "AWS_EC2_METADATA_DISABLED=true")
			w.says(0, "has not answered for 1s", "run")
			w.want("SELECT count(*) FROM staging.a", fmt.Sprint(rows))
		})
	}
}

func TestStalledSFTPServer(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0") // it accepts no connection, so nothing is ever said on one
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	// This sshd is alive and says so, while the program in SFTP's place only listens.
	hung := newSSH(t)
	hung.start(t, "Subsystem=sftp cat >/dev/null; true", "ClientAliveInterval=1")
	for _, s := range []sshServer{hung, {hung.dir, fmt.Sprint(silent.Addr().(*net.TCPAddr).Port)}} {
		w := newWorld(t, sftpProject, shared, shared)
		w.useSFTP(s)
		w.write("config.toml", "retries = 1\n"+w.read("config.toml")+"stall_timeout = '2s'")
		w.says(1, "has not answered for 2s", "run")
		w.want(stepSQL("staging.a", "detail->>'attempts'"), "2")
	}
}
