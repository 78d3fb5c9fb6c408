package warehouse

import (
	"context"
	"slices"

	"nightload/internal/pg"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

// Declared fills a shape with the columns and keys of its step's CREATE TABLE, as the server reads them.
func Declared(ctx context.Context, c *pg.Conn, shape *source.Shape) error {
	step := shape.Step
	name, _ := step.Declaration()
	name.Text = `CREATE TEMP TABLE "nightload declared" `
	q, err := step.Query(shape.Params, name)
	if err != nil {
		return err
	}
	return c.Attempt(ctx, false, func() error {
		if err := c.Exec(ctx, q.Text); err != nil {
			return pg.Locate(err, q, nil)
		}
		return readDeclared(ctx, c, shape)
	})
}

func readDeclared(ctx context.Context, c *pg.Conn, shape *source.Shape) error {
	step := shape.Step
	schema, err := pg.Value[string](ctx, c, "SELECT pg_my_temp_schema()::regnamespace::text")
	if err != nil {
		return err
	}
	table, err := LoadTable(ctx, c, sqltext.Name{Schema: schema, Name: "nightload declared"})
	if err != nil {
		return err
	}
	if checked, err := pg.Value[bool](ctx, c, "SELECT relchecks > 0 FROM pg_class WHERE oid = $1", table.OID); err != nil {
		return err
	} else if checked || slices.ContainsFunc(table.Columns, func(c Column) bool { return c.Default }) {
		return step.Errorf("only types, NOT NULL and keys count here: put defaults in the dwh file, and checks in sql/checks")
	}
	for _, column := range table.Columns {
		shape.Columns = append(shape.Columns, source.Column{Name: column.Name, Type: column.Type, NotNull: column.NotNull})
	}
	for _, u := range table.Uniques {
		shape.Declared = append(shape.Declared, u.Columns)
	}
	return nil
}
