package loader

import (
	"context"

	"nightload/internal/export"
	"nightload/internal/location"
	"nightload/internal/pg"
	"nightload/internal/warehouse"
)

// runExport writes a SELECT to a file. Whether the file is still there cannot be known, so it is never skipped.
func (r *run) runExport(ctx context.Context, t *task) error {
	if r.report != nil {
		t.skip("an export is not compared")
		return nil
	}
	to, err := location.New(r.Project, r.Project.Config.Sources[t.step.To])
	if err != nil {
		return err
	}
	defer to.Close()
	name, err := t.step.Path(r.params)
	if err != nil {
		return err
	}
	return r.Warehouse.Pool.Do(ctx, func(c *pg.Conn) error {
		if err := r.beginHolding(ctx, c, t); err != nil {
			return err
		}
		q, columns, err := warehouse.ResultColumns(ctx, c, t.step, r.params)
		if err != nil {
			return err
		}
		job := export.Job{Step: t.step, Conn: c, Query: q.Text, Columns: columns, Progress: t.progress}
		rows, err := job.Write(ctx, to, name)
		if err == nil {
			t.Read, t.Written, t.Detail["note"] = rows, rows, name
		}
		return pg.Locate(err, q, nil)
	})
}
