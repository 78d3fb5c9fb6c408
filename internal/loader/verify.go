package loader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nightload/internal/etl"
	"nightload/internal/pg"
	"nightload/internal/warehouse"
)

// Report is what verify found.
type Report struct {
	*Summary
	Tables map[string]warehouse.Comparison `json:"tables"`
	// Repaired lists the tables that were loaded again before this comparison.
	Repaired []string `json:"repaired,omitempty"`
}

// Verify compares the tables with what the sources and files give now. With
// repair it loads those that differ, and what depends on them, and compares again.
func (l *Loader) Verify(ctx context.Context, req *Request, repair bool) (*Report, error) {
	report := &Report{Tables: map[string]warehouse.Comparison{}}
	comparing := *req
	comparing.Kind = "verify"
	var err error
	report.Summary, err = l.start(ctx, &comparing, etl.LockOptions{Wait: req.Wait}, func(r *run) error {
		r.report = report
		if err := r.prepare(ctx); err != nil {
			return err
		}
		return r.execute(ctx, r.steps)
	})
	if !repair || ctx.Err() != nil {
		return report, err
	}
	mending := *req
	mending.Kind, mending.Select = "repair", nil
	for name, table := range report.Tables {
		if table.Faults() > 0 {
			mending.repair, mending.Select = append(mending.repair, name), append(mending.Select, name+"+")
		}
	}
	if len(mending.repair) == 0 {
		return report, err
	}
	slices.Sort(mending.repair)
	l.Events.Notice("verify", "repairing "+strings.Join(mending.repair, ", "))
	if _, err := l.Run(ctx, &mending); err != nil {
		return report, err
	}
	l.Events.Notice("verify", "comparing again")
	report, err = l.Verify(ctx, req, false)
	report.Repaired = mending.repair
	return report, err
}

// compare is verify's part of a table's step: the same load, stopped before it writes.
func (r *run) compare(ctx context.Context, c *pg.Conn, t *task, table *target, load warehouse.Load, versions map[string]string) error {
	state := table.state
	excuses := warehouse.Excuses{
		Untouched:     state.TableVersion == table.version.Writes && !load.Edited,
		InputsChanged: table.changedInput(versions) != "" || table.ledger != nil && table.ledger.news(t.step),
		KeptEdit:      load.Delta != nil && (state.KeptEdit || table.edited()),
	}
	if load.Delta != nil && state.TableLife == table.version.Life {
		if excuses.Reached = table.watermark(load.Delta); excuses.Reached != nil {
			excuses.Since = load.Delta.Since(excuses.Reached)
		}
		if held := parseMark(load.Delta, state.HeldValue, state); held != nil {
			excuses.Reached = held
		}
	}
	found, err := r.Warehouse.Compare(ctx, c, load, excuses)
	if err != nil {
		return err
	}
	r.mu.Lock()
	r.report.Tables[t.Step] = found
	r.mu.Unlock()
	t.Read, t.Detail["comparison"] = found.Rows, found
	delete(t.Detail, "why")
	if note := counts([]int64{found.Pending, found.Kept}, "changed since the last run", "kept on purpose"); note != "" {
		t.Detail["note"] = note
	}
	if found.Faults() == 0 {
		return nil
	}
	return errors.New(counts([]int64{found.Missing, found.Extra, found.Different}, "missing", "extra", "different") + "\n  " + strings.Join(found.Examples, "\n  ") +
		"\n  To load these rows again, run \"nightload verify --repair\".")
}

func counts(numbers []int64, labels ...string) string {
	var parts []string
	for i, n := range numbers {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", labels[i]))
		}
	}
	return strings.Join(parts, ", ")
}
