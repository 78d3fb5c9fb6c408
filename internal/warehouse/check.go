package warehouse

import (
	"context"
	"fmt"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// Check runs a check in c's transaction, which survives its failure. It
// returns how many rows the check gave, and a few of them.
func (w *Warehouse) Check(ctx context.Context, c *pg.Conn, step *project.Step, params project.Params, hidden []sqltext.Name) (rows int64, sample []string, err error) {
	x := w.newWrite(c, Load{Plan: &Plan{Step: step}, Hidden: hidden})
	if err := x.hide(ctx); err != nil {
		return 0, nil, err
	}
	q, err := step.Query(params, substitutions(step, x.standIns)...)
	if err != nil {
		return 0, nil, err
	}
	if err := c.Exec(ctx, "SAVEPOINT checked; SET LOCAL transaction_read_only = on"); err != nil {
		return 0, nil, err
	}
	found, err := pg.Structs[struct {
		Rows int64
		Row  string
	}](ctx, c, fmt.Sprintf("WITH r AS %s (%s\n) SELECT count(*) OVER (), left(row_to_json(r.*)::text, 300) FROM r LIMIT 5", map[bool]string{true: "MATERIALIZED"}[c.Citus()], q.Text))
	if undone := c.Exec(ctx, "ROLLBACK TO checked; RELEASE checked"); err == nil {
		err = undone
	}
	for _, f := range found {
		rows, sample = f.Rows, append(sample, f.Row)
	}
	return rows, sample, pg.Locate(err, q, advice)
}
