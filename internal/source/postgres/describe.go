package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"nightload/internal/pg"
	"nightload/internal/source"
)

// typesSQL gives each result column's type at the source and in staging. Binary
// COPY is safe only between identical built-in types, so any other becomes
// text; money depends on a locale, so it becomes numeric.
const typesSQL = `
	SELECT format_type(t.oid, c.modifier), CASE
		WHEN t.typname IN ('money', '_money') AND t.oid < 10000 THEN 'numeric' || suffix
		WHEN t.oid < 10000 AND coalesce(e.typtype, t.typtype) IN ('b', 'r', 'm') AND t.typname !~ '^_?(reg|pg_[^ls]|aclitem|gtsvector|int2vector|oidvector)'
			THEN format_type(t.oid, c.modifier)
		ELSE 'text' || suffix END
	FROM unnest($1::oid[], $2::int[]) WITH ORDINALITY c(type, modifier, i)
	JOIN pg_type t ON t.oid = c.type
	LEFT JOIN pg_type e ON e.typarray = t.oid,
	LATERAL (SELECT CASE WHEN e.oid IS NULL THEN '' ELSE '[]' END) s(suffix)
	ORDER BY i`

// tableSQL identifies the database, and lists the keys of a table. A parent of
// inheriting tables has none, as its indexes do not cover them.
const tableSQL = `
	SELECT concat_ws('/', CASE WHEN has_function_privilege('pg_control_system()', 'EXECUTE')
			THEN (SELECT system_identifier FROM pg_control_system()) END,
		(SELECT oid FROM pg_database WHERE datname = current_database())),
	EXISTS (SELECT FROM pg_class WHERE oid = $1 AND (relkind IN ('p', 'm') OR relkind = 'r' AND NOT relhassubclass)),
	(SELECT coalesce(json_agg(key ORDER BY NOT indisprimary, indexrelid), '[]') FROM pg_index i, LATERAL (SELECT (indkey::int2[])[0:indnkeyatts - 1]) k(key)
		WHERE indrelid = $1 AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
		AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1 AND attnum = ANY (key) AND NOT attnotnull))`

// withoutNUL takes \u0000 out of JSON text, setting escaped backslashes aside first.
const withoutNUL = `replace(replace(replace(%s::text, '\\', chr(1)), '\u0000', ''), chr(1), '\\')::json`

// Describe implements source.Source.
func (s *Source) Describe(ctx context.Context, shape *source.Shape) error {
	q, err := source.Unbounded(shape.Step, shape.Params)
	if err != nil {
		return err
	}
	shape.Format = "FORMAT binary"
	err = s.do(ctx, func(c *pg.Conn) error {
		fields, err := c.Describe(ctx, q.Text)
		if err != nil {
			return err
		}
		if err := describeColumns(ctx, c, shape, fields); err != nil {
			return err
		}
		if q, err = dialect.Query(shape, source.Window{}); err != nil {
			return err
		}
		return describeKeys(ctx, c, shape, fields, q.Text)
	})
	return pg.Locate(err, q, advice)
}

func describeColumns(ctx context.Context, c *pg.Conn, shape *source.Shape, fields []pgconn.FieldDescription) error {
	var oids []uint32
	var modifiers []int32
	for _, f := range fields {
		oids, modifiers = append(oids, f.DataTypeOID), append(modifiers, f.TypeModifier)
	}
	types, err := pg.Structs[struct{ Source, Staged string }](ctx, c, typesSQL, oids, modifiers)
	if err != nil {
		return err
	}
	for i, t := range types {
		column := source.Column{Name: fields[i].Name, Type: t.Staged}
		if t.Staged != t.Source {
			column.Expr = "%s::" + t.Staged
		} else if t.Staged == "json" && shape.Step.Clean {
			column.Expr = withoutNUL
		}
		shape.Columns = append(shape.Columns, column)
	}
	if err := source.CheckNames(shape.Step, shape.Names()); err != nil {
		return err
	}
	return shape.SetCursor()
}

// describeKeys finds the keys of the query's table that are keys of its result too.
func describeKeys(ctx context.Context, c *pg.Conn, shape *source.Shape, fields []pgconn.FieldDescription, sql string) error {
	plan, err := c.Explain(ctx, sql)
	if err != nil {
		return err
	}
	var table uint32
	if i := slices.IndexFunc(fields, func(f pgconn.FieldDescription) bool { return f.TableOID != 0 }); i >= 0 {
		table = fields[i].TableOID
	}
	found, err := pg.Struct[struct {
		Database string
		IsTable  bool
		Keys     [][]uint16
	}](ctx, c, tableSQL, table)
	if err != nil {
		return err
	}
	shape.Identity = fmt.Sprintf("%s/%d", found.Database, table)
	if shape.Exhaustive = found.IsTable && onlyScans(plan); !shape.Exhaustive {
		return nil
	}
	for _, key := range found.Keys {
		var names []string
		for _, number := range key {
			if i := slices.IndexFunc(fields, func(f pgconn.FieldDescription) bool { return f.TableOID == table && f.TableAttributeNumber == number }); i >= 0 {
				names = append(names, fields[i].Name)
			}
		}
		if len(names) == len(key) {
			shape.Uniques = append(shape.Uniques, names)
		}
	}
	return nil
}

// onlyScans reports whether a plan gives each row of its table at most once.
func onlyScans(n pg.PlanNode) bool {
	passes := strings.HasSuffix(n.Type, " Scan") && n.Type != "CTE Scan" && n.Type != "Foreign Scan" && n.Type != "Custom Scan" ||
		slices.Contains([]string{"Append", "Merge Append", "Result", "Gather", "Gather Merge", "Sort", "Limit", "BitmapOr", "BitmapAnd"}, n.Type)
	return passes && !slices.ContainsFunc(n.Plans, func(child pg.PlanNode) bool { return !child.IsSubquery() && !onlyScans(child) })
}
