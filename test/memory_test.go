package test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"
)

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMB watches a process to its end, and returns the most memory that it had resident.
// Its rusage would not do: that counts the memory of the process that started it.
func (p *process) peakMB() (peak int) {
	for {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
		if m := highWater.FindSubmatch(status); m != nil {
			peak, _ = strconv.Atoi(string(m[1]))
		}
		select {
		case <-p.done:
			return peak >> 10
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func TestMemoryStaysBoundedOnLargeRows(t *testing.T) {
	linuxOnly(t)
	t.Parallel()
	w := newWorld(t, `
-- schema.sql --
CREATE TABLE dwh.t (id int PRIMARY KEY, body text);
-- sql/staging/t.sql --
SELECT id, repeat(md5(id::text), 32768) AS body FROM generate_series(1, 200) id;
-- sql/dwh/t.sql --
SELECT * FROM staging.t;
`, shared, shared)
	p := w.start("run")
	peak := p.peakMB()
	w.expect(0, p)
	w.want("SELECT sum(octet_length(body)) >> 20 FROM dwh.t", "200")
	if peak == 0 || peak > 64 {
		t.Errorf("loading 200 rows of 1 MB took %d MB", peak)
	}
}
