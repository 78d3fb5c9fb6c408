package stall

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// process is what Linux's /proc/PID/stat says. On other systems no process is found.
type process struct {
	name, state string
	group       int
	cpu         time.Duration // with that of the children that it has waited for
}

func readProcess(path string) (p process, found bool) {
	const tick = 10 * time.Millisecond // USER_HZ
	content, _ := os.ReadFile(path)
	text := string(content)
	open, end := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')')
	fields := strings.Fields(text[end+1:])
	if open < 0 || end < open || len(fields) < 15 {
		return p, false
	}
	p.name, p.state = text[open+1:end], fields[0]
	p.group, _ = strconv.Atoi(fields[2])
	for _, field := range fields[11:15] { // utime, stime, cutime, cstime
		ticks, _ := strconv.ParseInt(field, 10, 64)
		p.cpu += time.Duration(ticks) * tick
	}
	return p, true
}

// StoppedBackend reports whether a PostgreSQL process of this machine is stopped, by a signal or a debugger.
// The server itself shows such a backend as it shows one that is computing.
func StoppedBackend(pid int) bool {
	p, found := readProcess("/proc/" + strconv.Itoa(pid) + "/stat")
	return found && (p.name == "postgres" || p.name == "postmaster") && strings.EqualFold(p.state, "T")
}

// groupCPU is the processor time that a process group has used.
func groupCPU(group int) (total time.Duration) {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		p, found := readProcess(path)
		if found && p.group == group {
			total += p.cpu
		}
	}
	return total
}
