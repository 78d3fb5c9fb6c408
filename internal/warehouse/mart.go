package warehouse

import (
	"context"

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
