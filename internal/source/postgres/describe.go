package postgres

import (
	"cmp"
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
	SELECT json_agg(json_build_array(format_type(t.oid, c.modifier), CASE
		WHEN t.typname IN ('money', '_money') AND t.oid < 10000 THEN 'numeric' || suffix
		WHEN t.oid < 10000 AND coalesce(e.typtype, t.typtype) IN ('b', 'r', 'm')
			AND t.typname !~ '^_?(reg|pg_[^ls]|aclitem|gtsvector|int2vector|oidvector)'
			THEN format_type(t.oid, c.modifier)
		ELSE 'text' || suffix END) ORDER BY i)
	FROM unnest($2::oid[], $3::int[]) WITH ORDINALITY c(type, modifier, i)
	JOIN pg_type t ON t.oid = c.type
	LEFT JOIN pg_type e ON e.typarray = t.oid,
	LATERAL (SELECT CASE WHEN e.oid IS NULL THEN '' ELSE '[]' END) s(suffix)`

// catalogSQL returns those types and lists the keys of a table, in one
// round trip. A parent of inheriting tables has no keys, as its indexes do not cover them.
const catalogSQL = `
	SELECT (` + typesSQL + `),
	(SELECT coalesce(sum(greatest(reltuples, relpages * 10)), 0)::float8 FROM pg_class WHERE oid = $1),
	EXISTS (SELECT FROM pg_class WHERE oid = $1 AND (relkind IN ('p', 'm') OR relkind = 'r' AND NOT relhassubclass)),
	(SELECT coalesce(json_agg(key ORDER BY NOT indisprimary, indexrelid), '[]')
		FROM pg_index i, LATERAL (SELECT (indkey::int2[])[0:indnkeyatts - 1]) k(key)
		WHERE indrelid = $1 AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
		AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1 AND attnum = ANY (key) AND NOT attnotnull)
		AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = $1 AND contype = 'n' AND conkey && key AND NOT convalidated))`

// withoutNUL takes \u0000 out of JSON text, setting escaped backslashes aside first.
const withoutNUL = `replace(replace(replace(%s::text, '\\', chr(1)), '\u0000', ''), chr(1), '\\')::json`

// Describe implements source.Source.
func (s *Source) Describe(ctx context.Context, shape *source.Shape) error {
	q, err := source.Unbounded(shape.Step, shape.Params)
	if err != nil {
		return err
	}
	var at server
	var relations []uint32
	err = s.do(ctx, func(c *pg.Conn) error {
		var err error
		at, err = s.server(ctx, c)
		if err != nil {
			return err
		}
		if err := c.Begin(ctx); err != nil { // to keep the query's locks until the session is released
			return err
		}
		fields, err := c.Describe(ctx, q.Text)
		if err != nil {
			return err
		}
		relations, err = pg.Values[uint32](ctx, c, lockedSQL)
		if err != nil {
			return err
		}
		found, err := readCatalog(ctx, c, fields)
		if err != nil {
			return err
		}
		if err := found.describeColumns(shape); err != nil {
			return err
		}
		shape.Rows = found.Rows
		if isPlain(shape, found) {
			found.describeKeys(shape)
			findInstability(shape, nil)
		} else if err := describeMeaning(ctx, c, shape, q.Text); err != nil {
			return err
		}
		shape.Identity, shape.Format = fmt.Sprintf("%s/%d", at.identity, found.table), copyFormat(shape, at.version)
		return found.describeSequence(ctx, c, shape)
	})
	if err == nil && shape.Cursor != nil {
		err = s.describeRevision(ctx, shape, relations, at.timeline)
	}
	return locate(err, q)
}

// copyFormat is binary, unless an interval may be infinite, as it can from version 17 on.
// An older warehouse refuses that as text, but in binary takes it for 178,956,970 years.
func copyFormat(shape *source.Shape, version int) string {
	isInterval := func(c source.Column) bool { return strings.HasPrefix(c.Type, "interval") }
	if version >= 170000 && slices.ContainsFunc(shape.Columns, isInterval) {
		return source.TextFormat
	}
	return "FORMAT binary"
}

// description is what the catalog says of a query's result, and of the table of its first column that has one.
type description struct {
	Types   [][2]string // at the source, and in staging
	Rows    float64
	IsTable bool
	Keys    [][]uint16

	fields []pgconn.FieldDescription
	table  uint32
}

func readCatalog(ctx context.Context, c *pg.Conn, fields []pgconn.FieldDescription) (description, error) {
	var table uint32
	var oids []uint32
	var modifiers []int32
	for _, f := range fields {
		table = cmp.Or(table, f.TableOID)
		oids = append(oids, f.DataTypeOID)
		modifiers = append(modifiers, f.TypeModifier)
	}
	d, err := pg.Struct[description](ctx, c, catalogSQL, table, oids, modifiers)
	d.fields, d.table = fields, table
	return d, err
}

func (d description) describeColumns(shape *source.Shape) error {
	for i, types := range d.Types {
		column := source.Column{Name: d.fields[i].Name, Type: types[1]}
		if types[0] != column.Type {
			column.Expr = "%s::" + column.Type
		} else if column.Type == "json" && shape.Step.Clean {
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
func (d description) describeKeys(shape *source.Shape) {
	shape.Exhaustive = true
	for _, key := range d.Keys {
		var names []string
		for _, number := range key {
			isColumn := func(f pgconn.FieldDescription) bool { return f.TableOID == d.table && f.TableAttributeNumber == number }
			if i := slices.IndexFunc(d.fields, isColumn); i >= 0 {
				names = append(names, d.fields[i].Name)
			}
		}
		if len(names) == len(key) {
			shape.Uniques = append(shape.Uniques, names)
		}
	}
}
