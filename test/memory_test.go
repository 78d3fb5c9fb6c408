package test

import (
	"runtime"
	"syscall"
	"testing"
)

// peakMB is the most memory that a finished process had resident.
func (p *process) peakMB() int64 {
	peak := p.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "darwin" {
		return peak >> 20
	}
	return peak >> 10
}

func TestMemoryStaysBoundedOnLargeRows(t *testing.T) {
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
	w.expect(0, p)
	w.want("SELECT sum(octet_length(body)) >> 20 FROM dwh.t", "200")
	if p.peakMB() > 64 {
		t.Errorf("loading 200 rows of 1 MB took %d MB", p.peakMB())
	}
}
