package test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestRunInProgress(t *testing.T) {
	t.Parallel()
	w := newWorld(t, gated, shared, shared)
	p := w.stopAtGate("run")
	w.says(0, "run 1 is in progress", "status")
	w.says(0, "\n  dwh.t, for ", "status")

	// The source is let go once it has been read.
	const atSource = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND usename = 'reader' AND state <> 'idle'"
	if open := w.src(atSource); open != "0" {
		t.Errorf("%s transactions are open at the source during a dwh step", open)
	}
	w.end("gate")
	w.expect(0, p)
	if out := w.run("status"); strings.Contains(out, "in progress") {
		t.Errorf("after the run, status says:\n%s", out)
	}
}

// The commands are those of docs/operations.md.
func TestDumpOfOneSchema(t *testing.T) {
	t.Parallel()
	w, other := newWorld(t, gated, shared, shared), newWorld(t, "", shared, shared)
	w.run("run")
	const recipe = `
		pg_dump -Fc -n dwh -f dwh.dump "$WAREHOUSE"
		pg_restore -l dwh.dump | grep -v ' nightload_changed ' > dwh.list
		pg_restore -L dwh.list --single-transaction -d "$OTHER" dwh.dump`
	program, err := w.warehouse.server.program("pg_dump")
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("sh", "-ec", recipe)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{
		"PATH=" + strings.TrimSuffix(program, "/pg_dump") + ":/usr/bin:/bin",
		"WAREHOUSE=" + w.warehouse.as("postgres"), "OTHER=" + other.warehouse.as("postgres"),
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	other.want("SELECT count(*) FROM dwh.t", "25000")
}
