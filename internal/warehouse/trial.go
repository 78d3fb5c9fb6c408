package warehouse

import (
	"context"
	"fmt"
	"math"
	"slices"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// CheckInsert has the server check that the file's rows can go in the table.
func (p *Plan) CheckInsert(ctx context.Context, c *pg.Conn) error {
	for _, column := range p.Table.Columns {
		if column.NotNull && !column.Default && !slices.Contains(p.columns, column.Name) && !slices.Contains(p.managed(), column.Name) {
			return p.Step.Errorf("%s.%s is NOT NULL and has no default, but the file does not fill it", p.Table.Name, column.Name)
		}
	}
	rows, err := (&write{Load: Load{Plan: p}}).rowsSQL(ctx, nil)
	if err == nil {
		_, err = c.Explain(ctx, fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE %s", p.Table.Name.SQL(), sqltext.List("", p.columns), rows))
	}
	return pg.Locate(err, p.query, advice)
}

// Rehearse goes through the write path for a small delta without a server. It
// returns the statements, and what a delta's size will decide about the indexes.
func (w *Warehouse) Rehearse(ctx context.Context, l Load, empty bool) (statements []string, indexes string, err error) {
	l.Detail, l.Progress = Detail{}, func(int64) {}
	x := w.newWrite(pg.Recorder(&statements), l)
	x.rehearsing = true
	if err := x.compare(ctx, true); err != nil {
		return nil, "", err
	}
	if x.Inserted, x.Removed = 1, 1; x.Identity != nil {
		x.Updated = 1
	}
	if err := x.apply(ctx); err != nil {
		return nil, "", err
	}
	x.WasEmpty = empty
	drop, why, _ := x.indexDecision(ctx, math.MaxInt32)
	switch from := int64(max(bulkRows, dropShare*x.Table.Rows)); {
	case !drop:
		return statements, "kept: " + why, nil
	case x.Step.Indexes == project.Drop:
		return statements, "dropped and rebuilt: " + why, nil
	case empty:
		return statements, fmt.Sprintf("dropped and rebuilt from %d rows, as the table is empty", bulkRows), nil
	default:
		return statements, fmt.Sprintf("kept, unless about %d rows or more are written", from), nil
	}
}
