package warehouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"nightload/internal/pg"
	"nightload/internal/sqltext"
)

// The built-in types among which a value may be rounded. The integers come first.
var (
	numberTypes = []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID}
	timeTypes   = []uint32{pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID}
	textTypes   = []uint32{pgtype.TextOID, pgtype.VarcharOID}
)

func sameType(f pgconn.FieldDescription, column *Column) bool {
	return column.TypeOID == f.DataTypeOID && (column.Modifier == -1 || column.Modifier == f.TypeModifier)
}

// castsAsAssigned reports whether a cast to the column's type does what an INSERT would. One to varchar(n) does not: it cuts text short.
func castsAsAssigned(f pgconn.FieldDescription, column *Column) bool {
	both := func(types []uint32) bool {
		return slices.Contains(types, f.DataTypeOID) && slices.Contains(types, column.TypeOID)
	}
	return sameType(f, column) || both(numberTypes) || both(timeTypes) || both(textTypes) && column.Modifier == -1
}

func (p *Plan) field(name string) (pgconn.FieldDescription, bool) {
	i := slices.IndexFunc(p.fields, func(f pgconn.FieldDescription) bool { return f.Name == name })
	if i < 0 {
		return pgconn.FieldDescription{}, false
	}
	return p.fields[i], true
}

// value is a result column on its way to the table's type. Text is cast, as it stands in for the
// source's own types. Unless the plan is exact, the rest is left to assignment.
func (p *Plan) value(alias, name string) string {
	column, expr := p.Table.Column(name), alias+"."+sqltext.Ident(name)
	f, given := p.field(name)
	switch {
	case !given:
		return "NULL::" + column.Type
	case !column.IsText && (slices.Contains(textTypes, f.DataTypeOID) || f.DataTypeOID == pgtype.TextArrayOID), p.exact && column.TypeOID >= 16384:
		return expr + "::" + column.Bare
	case p.exact: // the description hides a domain behind its base type
		return expr + "::" + column.Type
	}
	return expr
}

// rounds is the condition that the table cannot hold a column's value exactly, or empty if it can hold any.
func (p *Plan) rounds(name, expr string) string {
	f, _ := p.field(name)
	column := p.Table.Column(name)
	from, to := f.DataTypeOID, column.TypeOID
	rank := func(oid uint32) int { return slices.Index(numberTypes, oid) }
	fromText, exact := slices.Contains(textTypes, from), expr+"::numeric"
	if from == pgtype.Float4OID { // its own cast keeps only six digits
		exact = expr + "::text::numeric"
	}
	switch {
	case sameType(f, column):
	case from == pgtype.NumericOID && to == from && f.TypeModifier >= 0 && scale(f.TypeModifier) <= scale(column.Modifier):
	case to == pgtype.NumericOID && column.Modifier >= 0 && (rank(from) > 2 || fromText), rank(from) > 2 && rank(to) >= 0 && rank(to) <= 2:
		return fmt.Sprintf("%s <> %s::%s", exact, expr, column.Type)
	case to == pgtype.Float4OID && rank(from) > 0, to == pgtype.Float8OID && (from == pgtype.Int8OID || from == pgtype.NumericOID):
		return fmt.Sprintf("%s <> %s::%s::text::numeric", exact, expr, column.Type)
	case to == pgtype.DateOID && (fromText || slices.Contains(timeTypes, from)):
		return fmt.Sprintf("%s::timestamp <> %[1]s::date", expr)
	case column.Modifier >= 0 && column.Modifier < 6 && (slices.Contains(timeTypes, to) || to == pgtype.TimeOID):
		return fmt.Sprintf("%s::%s <> %[1]s::%[3]s", expr, column.Bare, column.Type)
	}
	return ""
}

// scale is that of a numeric's modifier, whose low eleven bits hold it with its sign.
func scale(modifier int32) int32 { return (modifier - 4) << 21 >> 21 }

// refuseRounding fails if a source's value that the file passes through would lose digits or its time of day.
// An INSERT would round it in silence, and no later comparison could tell.
func (x *write) refuseRounding(ctx context.Context) error {
	var tests []string
	for _, name := range x.columns {
		expr := "f." + sqltext.Ident(name)
		if _, passed := x.origins[name]; !passed {
			continue
		}
		if rounds := x.rounds(name, expr); rounds != "" {
			tests = append(tests, fmt.Sprintf("WHEN %s THEN ARRAY[%s, %s::text]", rounds, sqltext.Literal(name), expr))
		}
	}
	if len(tests) == 0 {
		return nil
	}
	query, err := x.fileSQL(nil)
	if err != nil {
		return err
	}
	found, err := pg.Value[[]string](ctx, x.side, fmt.Sprintf("SELECT min(CASE %s END) FROM (%s\n) f", strings.Join(tests, " "), query))
	if err != nil || found == nil {
		return err
	}
	return x.Step.Errorf(`%s is %s, which its type in %s, %s, would round: widen the column in a migration (try "nightload migrate draft"), or cast it in this file`,
		found[0], found[1], x.Table.Name, x.Table.Column(found[0]).Type)
}
