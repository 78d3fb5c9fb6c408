package loader

import (
	"context"
	"errors"
	"slices"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/warehouse"
)

// A large first load whose file only passes columns through skips the staging table.
// So do the chunks of a backfill that began on an empty table, until one meets a stored key.

// streamsTo returns the step that can read a staging step's source by itself, or nil.
func (r *run) streamsTo(ctx context.Context, c *pg.Conn, staging *project.Step) (*project.Step, error) {
	readers := slices.DeleteFunc(slices.Clone(r.steps), func(s *project.Step) bool { return !slices.Contains(r.graph.Reads[s], staging) })
	if r.readOnly() || len(r.checks[staging]) > 0 || len(readers) != 1 || r.graph.Delta(readers[0]) != staging || readers[0].Layer != project.DWH {
		return nil, nil
	}
	plan, _ := r.plan(ctx, c, readers[0]) // one that cannot be planned fails in its own step
	if plan == nil || plan.Streams() == nil || r.chunk != nil && (!plan.RefusesDuplicates() || plan.CompleteBy != nil || plan.Table.Kind == "p") {
		return nil, nil
	}
	if r.stages[staging].passed {
		return readers[0], nil
	}
	if filled, err := warehouse.HasRows(ctx, c, readers[0].Table); err != nil || filled {
		return nil, err
	}
	return readers[0], nil
}

// streamTable loads a table from its source. It reports false if the rows must go through staging after all.
func (r *run) streamTable(ctx context.Context, c *pg.Conn, t *task, table *target, load warehouse.Load, versions map[string]string) (done bool, err error) {
	if load.Delta == nil || !r.stages[load.Delta.Step].passed || load.Owners != nil || load.Streams() == nil {
		return false, nil
	}
	shape := load.Delta
	n, err := table.need(ctx, c, shape, versions)
	if err != nil || !n.window.Whole() && r.chunk == nil {
		return false, err
	}
	read, err := r.reader(ctx, t, shape.Step)
	if err == nil {
		err = c.Begin(ctx)
	}
	if err != nil {
		return false, err
	}
	e := &warehouse.Extract{Request: n.request(shape)}
	result, err := r.Warehouse.Stream(ctx, c, load, e, read, func(result warehouse.Result) error {
		if err := r.log.Reject(ctx, c, shape.Step.Name, e.Rejects); err != nil {
			return err
		}
		return r.commitTable(ctx, c, t, table, result, e, versions)
	})
	if errors.Is(err, warehouse.ErrNotStreamed) {
		r.stages[shape.Step].passed = false
		t.moved.Store(0)
		return false, nil
	} else if err != nil {
		return false, err
	}
	describeWindow(t.detail(), e, n.why)
	r.account(t, table, result)
	staging := r.task(shape.Step.Name, shape.Step)
	staging.Read += e.Rows
	t.addNotes(e)
	if r.log.Log(ctx, staging.StepRecord) != nil {
		r.faulted.Store(true)
	}
	return true, nil
}
