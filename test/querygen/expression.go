package querygen

import (
	"fmt"
	"slices"
	"strings"
)

var literals = map[kind][]string{
	integer: {"0", "1", "2", "3", "5"},
	numeric: {"0.0", "1.50", "2.25", "10.0"},
	float:   {"0.5::float8", "2::float8"},
	text:    {"'a'::text", "'b'::text", "'B'::text"},
	date:    {"date '2024-01-20'", "date '2024-02-10'", "date '2024-03-01'"},
}

// computations have their operand in place of $. None makes a float that a sum would round.
var computations = map[kind][]string{
	integer: {"$ % 3", "$ + 1", "coalesce($, 0)", "nullif($, 2)", "least($, 3)", "dwh.bucket(($)::int)"},
	numeric: {"$ * 2", "$ + 0.125", "round($, 1)", "coalesce($, 0)", "abs($)"},
	float:   {"$ * 2", "coalesce($, 0)"},
	text:    {"lower($)", "coalesce($, 'none')", "$ || '!'"},
	date:    {"$ + 7", "date_trunc('month', $::timestamp)::date"},
}

func (g *generator) anyKind() kind {
	return pick(g.rng, integer, integer, integer, numeric, numeric, float, text, date)
}

func (g *generator) literal(k kind) string { return pick(g.rng, literals[k]...) }

// column is one of the relation's columns of a kind, or a constant if it has none.
func (g *generator) column(r relation, k kind) column {
	if columns := r.ofKind(k); len(columns) > 0 {
		return pick(g.rng, columns...)
	}
	return column{sql: g.literal(k), kind: k}
}

// value is a column of a kind, or something computed from one row.
func (g *generator) value(r relation, k kind) column {
	c := g.column(r, k)
	switch {
	case g.chance(70):
		return c
	case g.chance(20):
		return column{sql: fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", g.comparison(r), c.sql, g.literal(k)), kind: k}
	}
	return column{sql: strings.ReplaceAll(pick(g.rng, computations[k]...), "$", c.sql), kind: k}
}

func (g *generator) anyValue(r relation) column { return g.value(r, pick(g.rng, r.columns...).kind) }

// grouping is a column that rows are likely to share.
func (g *generator) grouping(r relation) column {
	shared := slices.DeleteFunc(slices.Clone(r.columns), func(c column) bool { return !slices.Contains([]string{"g", "k", "t"}, c.name) })
	if len(shared) > 0 && g.chance(70) {
		return pick(g.rng, shared...)
	}
	return pick(g.rng, r.columns...)
}

// comparison is a condition on one row, which most rows meet.
func (g *generator) comparison(r relation) string {
	c := pick(g.rng, r.columns...)
	switch g.rng.IntN(8) {
	case 0:
		return c.sql + " IS NOT NULL"
	case 1:
		return fmt.Sprintf("%s IS DISTINCT FROM %s", c.sql, g.literal(c.kind))
	case 2:
		return fmt.Sprintf("(%s IS NULL OR %s)", c.sql, g.comparison(r))
	case 3:
		return g.column(r, integer).sql + " % 3 <> 1"
	case 4:
		return fmt.Sprintf("%s >= %s", c.sql, g.column(r, c.kind).sql)
	}
	return fmt.Sprintf("%s %s %s", c.sql, pick(g.rng, ">", ">=", "<>"), g.literal(c.kind))
}

// aggregate is a call that may stand before OVER.
func (g *generator) aggregate(r relation) column {
	c := g.anyValue(r)
	call := column{kind: c.kind}
	summable := c.kind != text && c.kind != date
	switch n := g.rng.IntN(10); {
	case n < 2:
		call = column{sql: "count(*)", kind: integer}
	case n < 3:
		call = column{sql: "count(" + c.sql + ")", kind: integer}
	case n < 8 && summable:
		call.sql = "sum(" + c.sql + ")"
	default:
		call.sql = pick(g.rng, "min(", "max(") + c.sql + ")"
	}
	if g.chance(15) {
		call.sql += " FILTER (WHERE " + g.comparison(r) + ")"
	}
	return call
}

// measure is an expression of aggregates.
func (g *generator) measure(r relation) column {
	switch g.rng.IntN(20) {
	case 0, 1:
		return column{sql: "count(DISTINCT " + g.anyValue(r).sql + ")", kind: integer}
	case 2:
		return column{sql: "sum(DISTINCT " + g.value(r, numeric).sql + ")", kind: numeric}
	case 3, 4:
		return column{sql: "round(avg(" + g.value(r, pick(g.rng, integer, numeric, float)).sql + ")::numeric, 4)", kind: numeric}
	case 5:
		return column{sql: fmt.Sprintf("left(string_agg(%s, ',' ORDER BY %[1]s), 30)", g.column(r, text).sql), kind: text}
	case 6:
		return column{sql: pick(g.rng, "bool_and(", "bool_or(") + g.comparison(r) + ")::int", kind: integer}
	case 7:
		c := g.anyValue(r)
		return column{sql: "percentile_disc(0.5) WITHIN GROUP (ORDER BY " + c.sql + ")", kind: c.kind}
	case 8:
		return column{sql: "coalesce(sum(" + g.value(r, numeric).sql + "), 0) - count(*)", kind: numeric}
	}
	return g.aggregate(r)
}

func (g *generator) direction() string {
	return pick(g.rng, "", "", " DESC", " NULLS FIRST", " DESC NULLS LAST")
}

// fullOrder is an ORDER BY list under which only equal rows tie.
func (g *generator) fullOrder(r relation) string {
	return pick(g.rng, r.columns...).sql + g.direction() + ", " + commas(r.tieBreak())
}

// window is a call of a window function.
func (g *generator) window(r relation) column {
	partition := ""
	if g.chance(80) {
		partition = "PARTITION BY " + g.grouping(r).sql + " "
	}
	c := pick(g.rng, r.columns...)
	call := g.aggregate(r)
	order := "ORDER BY " + g.fullOrder(r)
	switch g.rng.IntN(7) {
	case 0:
		call = column{sql: pick(g.rng, "row_number()", "ntile(3)"), kind: integer}
	case 1:
		call = column{sql: pick(g.rng, "rank()", "dense_rank()"), kind: integer}
		order = "ORDER BY " + c.sql + g.direction()
	case 2:
		call = column{sql: pick(g.rng, "lag(", "lead(", "first_value(") + c.sql + ")", kind: c.kind}
	case 3:
		order += " ROWS BETWEEN 2 PRECEDING AND " + pick(g.rng, "CURRENT ROW", "1 FOLLOWING")
	case 4:
		order = "ORDER BY " + c.sql
	case 5:
		order = ""
	}
	call.sql += " OVER (" + strings.TrimSpace(partition+order) + ")"
	return call
}
