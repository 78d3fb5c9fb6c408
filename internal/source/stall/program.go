package stall

import (
	"context"
	"time"
)

// Program waits until ctx is done or a process group has stalled, and reports whether it has. printed is how many
// bytes the group has printed. It has stalled when for the timeout it printed nothing and used under 1% of a
// processor, which is more than a loop that polls a dead connection takes. A timeout of 0 waits for ever.
func Program(ctx context.Context, group int, timeout time.Duration, printed func() int64) bool {
	if timeout == 0 {
		return false
	}
	const checks = 10 // in one timeout
	ticker := time.NewTicker(timeout / checks)
	defer ticker.Stop()
	var bytesBefore int64
	var cpuBefore time.Duration
	for quiet := 0; quiet < checks; quiet++ {
		select {
		case <-ctx.Done():
			return false
		case <-ticker.C:
		}
		bytes, cpu := printed(), groupCPU(group)
		if bytes != bytesBefore || (cpu-cpuBefore).Abs() > timeout/100 {
			quiet, bytesBefore, cpuBefore = -1, bytes, cpu
		}
	}
	return true
}
