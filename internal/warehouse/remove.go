package warehouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nightload/internal/migrate"
	"nightload/internal/pg"
)

// Remove drops a project's objects and its rows in the etl schema, in one
// transaction. Nothing cascades: if anything else depends on them, nothing goes.
// A schema that holds other things stays, and so does etl while it is in use.
func (w *Warehouse) Remove(ctx context.Context, c *pg.Conn, objects []migrate.Object) error {
	return c.Attempt(ctx, true, func() error {
		drop := func(kind string, names ...string) error {
			return c.Attempt(ctx, true, func() error { return c.Exec(ctx, fmt.Sprintf("DROP %s IF EXISTS %s", kind, strings.Join(names, ", "))) })
		}
		var tables []string
		schemas := []string{"staging", "marts"}
		objects = slices.DeleteFunc(slices.Clone(objects), func(o migrate.Object) bool {
			switch o.Kind {
			case "table": // together, as they may refer to each other
				tables = append(tables, o.Name)
			case "schema":
				schemas = append(schemas, o.Name)
			default:
				return false
			}
			return true
		})
		if len(tables) > 0 {
			objects = append(objects, migrate.Object{Kind: "table", Name: strings.Join(tables, ", ")})
		}
		for len(objects) > 0 { // in whatever order works
			var errs []error
			before := len(objects)
			objects = slices.DeleteFunc(objects, func(o migrate.Object) bool {
				err := drop(o.Kind, o.Name)
				errs = append(errs, err)
				return err == nil
			})
			if len(objects) == before {
				return fmt.Errorf("nothing was removed: %w", errors.Join(errs...))
			}
		}
		for _, schema := range schemas {
			_ = drop("schema", schema)
		}
		if err := w.DropWorkTables(ctx, c); err != nil {
			return err
		}
		return w.forget(ctx, c, drop)
	})
}

func (w *Warehouse) forget(ctx context.Context, c *pg.Conn, drop func(kind string, names ...string) error) error {
	tables, err := pg.Structs[struct {
		Name          string
		Project, Step bool
	}](ctx, c, `SELECT attrelid::regclass::text, bool_or(attname = 'project'), bool_or(attname = 'step') FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
		WHERE relnamespace = 'etl'::regnamespace AND relkind = 'r' GROUP BY 1 ORDER BY 2`)
	if err != nil {
		return err
	}
	var names, others []string
	for _, t := range tables {
		if names = append(names, t.Name); t.Project {
			others = append(others, "EXISTS (SELECT 1 FROM "+t.Name+" WHERE project IS NOT NULL)")
			err = c.Exec(ctx, "DELETE FROM "+t.Name+" WHERE project = $1", w.Project)
		} else if t.Step {
			err = c.Exec(ctx, "DELETE FROM "+t.Name+" WHERE step IN (SELECT step FROM etl.step_table WHERE project = $1)", w.Project)
		}
		if err != nil {
			return err
		}
	}
	if shared, err := pg.Value[bool](ctx, c, "SELECT "+strings.Join(others, " OR ")); err != nil || shared {
		return err
	}
	if err := c.Exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE"); err != nil || drop("table", names...) != nil { // somebody's view reads the log
		return err
	}
	if err := c.Exec(ctx, "DROP FUNCTION etl.note_change CASCADE; DROP FUNCTION etl.row_hash, etl.row_digest, etl.try_cast"); err != nil { // with its triggers
		return err
	}
	_ = drop("schema", "etl")
	return nil
}
