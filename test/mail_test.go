package test

import (
	"fmt"
	"net"
	"net/textproto"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// mailbox is an SMTP server that takes one message.
func mailbox(t *testing.T) (address string, message <-chan string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	received := make(chan string, 1)
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		client := textproto.NewConn(conn)
		defer client.Close()
		for reply := "220 ready"; client.PrintfLine("%s", reply) == nil; {
			line, err := client.ReadLine()
			if err != nil {
				return
			}
			reply = "250 ok"
			if line == "DATA" {
				_ = client.PrintfLine("354 go on")
				text, _ := client.ReadDotBytes()
				received <- string(text)
			}
		}
	}()
	return listener.Addr().String(), received
}

// failJobWithoutPrivileges runs a job whose warehouse is down, as an ordinary user under NoNewPrivileges, and returns its output.
// The programs in the project's folder come first on its PATH.
func failJobWithoutPrivileges(t *testing.T, w *world, alerts string) string {
	t.Helper()
	w.write("config.toml", fmt.Sprintf("name = 'test'\nwarehouse.url = 'host=%s'\n[jobs.a]\n[alerts]\n%s", w.dir, alerts))
	w.write("sql/marts/m.sql", "SELECT 1 AS one")
	cmd := exec.Command("setpriv", "--no-new-privs", binary, "run", "a")
	cmd.Dir, cmd.Env = w.dir, []string{"PATH=" + w.dir + ":" + os.Getenv("PATH")}
	if os.Geteuid() == 0 {
		command(t, "chown", "65534", w.dir)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	return w.expect(1, launch(t, cmd))
}

func TestDocumentedMailAlert(t *testing.T) {
	linuxOnly(t)
	t.Parallel()
	address, message := mailbox(t)
	documented := regexp.MustCompile(`command = \[[^\]]*\]`).FindString(readFile(t, "../docs/operations.md"))
	if !strings.Contains(documented, "smtp://localhost") {
		t.Fatalf("the docs have %s", documented)
	}
	w := &world{t: t, dir: fmt.Sprint(scratch, "/mail", serial.Add(1))}
	out := failJobWithoutPrivileges(t, w, strings.Replace(documented, "localhost", address, 1))
	select {
	case text := <-message:
		if !strings.Contains(text, "Subject: nightload\n") || !strings.Contains(text, "nightload test: job a failed") {
			t.Errorf("the mail is:\n%s", text)
		}
	default:
		t.Errorf("no mail came:\n%s", out)
	}
}

func TestMailThatNeedsPrivilegesIsWarnedOf(t *testing.T) {
	linuxOnly(t)
	t.Parallel()
	w := &world{t: t, dir: fmt.Sprint(scratch, "/mail", serial.Add(1))}
	for name, mode := range map[string]string{"mail": "755", "sendmail": "2755"} {
		w.write(name, "#!/bin/sh\n")
		command(t, "chmod", mode, w.dir+"/"+name)
	}
	out := failJobWithoutPrivileges(t, w, `command = ["mail", "dba@example.com"]`)
	if !strings.Contains(out, "alerts.command may lose its mail: "+w.dir+"/sendmail") {
		t.Error(out)
	}
}
