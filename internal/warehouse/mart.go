package warehouse

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

// ShapeMart creates a mart's table, or makes one that the loader created follow
// its file's columns. The table is altered and never replaced, so views and grants on it stay.
func ShapeMart(ctx context.Context, c *pg.Conn, step *project.Step, params project.Params) error {
	q, columns, err := ResultColumns(ctx, c, step, params)
	if err != nil {
		return err
	}
	table, err := LoadTable(ctx, c, step.Table)
	if err != nil {
		return err
	}
	if table == nil {
		return pg.Locate(create(ctx, c, "TABLE", step.Table, columns), q, advice)
	}
	sql := table.follow(columns)
	if sql == "" {
		return nil
	}
	if own, err := isOwn(ctx, c, step.Table); err != nil || !own {
		return err
	}
	const dependents = "Drop or change the view that uses this column, and run again."
	return pg.Locate(c.Exec(ctx, sql), q, map[string]string{"2BP01": dependents, "0A000": dependents, pg.LockNotAvailable: advice[pg.LockNotAvailable]})
}

// RunScript runs a script mart in c's transaction, and counts the rows that its statements changed.
func RunScript(ctx context.Context, c *pg.Conn, step *project.Step, params project.Params) (deleted, written int64, err error) {
	q, err := step.Query(params)
	if err != nil {
		return 0, 0, err
	}
	tags, err := c.Script(ctx, q.Text)
	var statements []int // the index of each one's first token
	for i, t := range step.File.Code {
		if !t.Is(";") && (i == 0 || step.File.Code[i-1].Is(";")) {
			statements = append(statements, i)
		}
	}
	if err != nil {
		// Without a position of its own, the error is in the statement after the last that finished.
		done := len(slices.DeleteFunc(tags, func(tag pgconn.CommandTag) bool { return tag.String() == "" }))
		return 0, 0, pg.LocateAt(pg.Locate(err, q, advice), step.File, step.File.Code[statements[min(done, len(statements)-1)]].Pos)
	}
	for i, tag := range tags {
		switch {
		case tag.Delete():
			deleted += tag.RowsAffected()
		case tag.Insert(), tag.Update(), strings.HasPrefix(tag.String(), "MERGE"),
			tag.Select() && i < len(statements) && step.File.Code[statements[i]].Is("create"):
			written += tag.RowsAffected()
		}
	}
	return deleted, written, nil
}

// ResultColumns gives a file's query and the columns that a table for it would have.
func ResultColumns(ctx context.Context, c *pg.Conn, step *project.Step, params project.Params) (sqltext.Query, []source.Column, error) {
	q, fields, err := Describe(ctx, c, step, params)
	if err != nil {
		return q, nil, err
	}
	var oids []uint32
	var modifiers []int32
	for _, f := range fields {
		oids, modifiers = append(oids, f.DataTypeOID), append(modifiers, f.TypeModifier)
	}
	columns, err := pg.Structs[source.Column](ctx, c, `SELECT name, format_type(type, modifier), '', false
		FROM unnest($1::text[], $2::oid[], $3::int[]) c(name, type, modifier)`, fieldNames(fields), oids, modifiers)
	return q, columns, err
}
