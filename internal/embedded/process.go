package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// serverUser is who the server runs as: nil for the caller, unless that is
// root, which PostgreSQL refuses.
func (c *Cluster) serverUser() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	if info, err := os.Stat(c.home()); err == nil {
		if owner := info.Sys().(*syscall.Stat_t); owner.Uid != 0 {
			return &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}, nil
		}
	}
	for _, name := range []string{"postgres", "nobody"} {
		if u, err := user.Lookup(name); err == nil {
			uid, _ := strconv.ParseUint(u.Uid, 10, 32)
			gid, _ := strconv.ParseUint(u.Gid, 10, 32)
			return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, nil
		}
	}
	return nil, errors.New(`PostgreSQL does not run as root, and there is no "postgres" or "nobody" user to run it as`)
}

// command prepares a server program to work on the folder data under the
// cluster's home. The caller closes its ExtraFiles.
func (c *Cluster) command(bin, program, data string, args ...string) (*exec.Cmd, error) {
	as, err := c.serverUser()
	if err != nil {
		return nil, err
	}
	home := c.home()
	var inherited []*os.File
	if as != nil {
		if err := os.Chown(home, int(as.Uid), int(as.Gid)); err != nil {
			return nil, err
		}
		if runtime.GOOS == "linux" {
			// The server's user may not pass through the folders above, such as
			// /root, so it reaches its home through an open descriptor.
			dir, err := os.Open(home)
			if err != nil {
				return nil, err
			}
			inherited, home = []*os.File{dir}, "/proc/self/fd/3"
		}
	}
	// The server outlives its caller, and must not keep what that inherited, such as the lock of a cron job's flock.
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	cmd := exec.Command(filepath.Join(bin, program), append([]string{"-D", filepath.Join(home, data)}, args...)...)
	cmd.Dir, cmd.ExtraFiles = "/", inherited
	cmd.Env = []string{"LC_ALL=C", "TZ=UTC", "PATH=" + os.Getenv("PATH")} // none of the caller's secrets
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: as, Setsid: true}
	return cmd, nil
}

func closeInherited(cmd *exec.Cmd) {
	for _, f := range cmd.ExtraFiles {
		_ = f.Close()
	}
}

// PID is the server's process id, or 0 when it is not running.
func (c *Cluster) PID() int {
	text, err := os.ReadFile(filepath.Join(c.data(), "postmaster.pid"))
	if err != nil {
		return 0
	}
	first, _, _ := strings.Cut(string(text), "\n")
	pid, _ := strconv.Atoi(first)
	if pid <= 0 || syscall.Kill(pid, 0) != nil {
		return 0
	}
	if runtime.GOOS == "linux" {
		// After a reboot the id may be another program's; in a copied project,
		// another cluster's. A server works in its data folder.
		there, err := os.Stat(fmt.Sprintf("/proc/%d/cwd", pid))
		here, _ := os.Stat(c.data())
		if errors.Is(err, os.ErrNotExist) || err == nil && !os.SameFile(here, there) {
			return 0
		}
	}
	return pid
}

func (c *Cluster) logTail() string {
	text, _ := os.ReadFile(c.logPath())
	lines := slices.Collect(bytes.Lines(text))
	return string(bytes.Join(lines[max(0, len(lines)-5):], []byte("  ")))
}
