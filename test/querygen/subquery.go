package querygen

import "fmt"

// correlated is the FROM and WHERE of a subquery that refers to the outer row.
func (g *generator) correlated(outer, inner relation) string {
	operator := pick(g.rng, "=", "=", "=", "=", "=", "=", "<", "IS NOT DISTINCT FROM")
	sql := fmt.Sprintf("FROM %s WHERE %s %s %s", inner.sql, g.column(inner, integer).sql, operator, g.column(outer, integer).sql)
	if g.chance(35) {
		sql += " AND " + g.comparison(inner)
	}
	return sql
}

// uncorrelated is the FROM and WHERE of a subquery that stands alone.
func (g *generator) uncorrelated(inner relation) string {
	if g.chance(50) {
		return "FROM " + inner.sql
	}
	return "FROM " + inner.sql + " WHERE " + g.comparison(inner)
}

// scalar is a subquery, or a function of a table, that returns one value.
func (g *generator) scalar(outer relation) column {
	if g.lookups && g.chance(20) {
		function := pick(g.rng, "dwh.total_of", "dwh.total_of", "dwh.largest_of", "dwh.procedural_total_of")
		return column{sql: fmt.Sprintf("%s((%s)::int)", function, g.column(outer, integer).sql), kind: numeric}
	}
	inner := g.table()
	c := g.aggregate(inner)
	switch g.rng.IntN(4) {
	case 0:
		c.sql = fmt.Sprintf("(SELECT %s %s)", c.sql, g.uncorrelated(inner))
	case 1:
		first := pick(g.rng, inner.columns...)
		c.kind = first.kind
		c.sql = fmt.Sprintf("(SELECT %s %s ORDER BY %s LIMIT 1)", first.sql, g.correlated(outer, inner), g.fullOrder(inner))
	default:
		c.sql = fmt.Sprintf("(SELECT %s %s)", c.sql, g.correlated(outer, inner))
	}
	return c
}

// subqueryCondition is a condition on a row that depends on other rows.
func (g *generator) subqueryCondition(outer relation, depth int) string {
	if g.chance(25) {
		c := g.scalar(outer)
		return fmt.Sprintf("%s %s %s", g.column(outer, c.kind).sql, pick(g.rng, "<", ">=", "<>"), c.sql)
	}
	inner := g.item(depth)
	left := g.column(outer, integer).sql
	right := g.column(inner, integer).sql
	switch g.rng.IntN(8) {
	case 0, 1:
		return fmt.Sprintf("%s IN (SELECT %s %s)", left, right, g.uncorrelated(inner))
	case 2:
		return fmt.Sprintf("%s NOT IN (SELECT %s %s)", left, right, g.uncorrelated(inner))
	case 3:
		return fmt.Sprintf("%s %s (SELECT %s %s)", left, pick(g.rng, ">= ALL", "< ANY", "NOT IN"), right, g.correlated(outer, inner))
	case 4:
		return fmt.Sprintf("(EXISTS (SELECT %s) OR %s)", g.correlated(outer, inner), g.comparison(outer))
	}
	return fmt.Sprintf("%s (SELECT 1 %s)", pick(g.rng, "EXISTS", "NOT EXISTS"), g.correlated(outer, inner))
}

// lateral is a FROM item that refers to the row on its left, and returns a few rows for it.
func (g *generator) lateral(outer relation) relation {
	if g.lookups && g.chance(25) {
		call := baseRelation(fmt.Sprintf("dwh.rows_of((%s)::int)", g.column(outer, integer).sql), 2)
		return call.as(g.alias())
	}
	inner := g.table()
	var list selectList
	r := relation{keyed: true, rows: 1}
	if g.chance(50) {
		list.add(g.measure(inner))
		list.add(g.aggregate(inner))
		r.sql = fmt.Sprintf("(SELECT %s %s)", &list, g.correlated(outer, inner))
	} else {
		r = relation{keyed: inner.keyed, key: list.addAll(inner.key), rows: 2}
		list.add(g.anyValue(inner))
		r.sql = fmt.Sprintf("(SELECT %s %s ORDER BY %s LIMIT 2)", &list, g.correlated(outer, inner), g.fullOrder(inner))
	}
	r.columns = list.columns
	return r.as(g.alias())
}
