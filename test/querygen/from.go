package querygen

import (
	"fmt"
	"slices"
)

// maxRows is the guess at a join's size above which it is left out.
const maxRows = 250

func (g *generator) alias() string {
	g.aliases++
	return fmt.Sprint("r", g.aliases)
}

// table is a named relation, under an alias.
func (g *generator) table() relation {
	choices := g.main
	switch {
	case len(g.ctes) > 0 && g.chance(30):
		return pick(g.rng, g.ctes...).as(g.alias())
	case len(g.read) > 0 && len(g.others) > 0 && g.chance(50):
		choices = g.others
	}
	r := pick(g.rng, choices...)
	g.read = append(g.read, r)
	return r.as(g.alias())
}

// item is a table, or a query as a subquery or a CTE, under an alias.
func (g *generator) item(depth int) relation {
	if depth == 0 || g.chance(70) {
		return g.table()
	}
	r := g.query(depth - 1)
	if g.chance(50) {
		r.sql = "(" + r.sql + ")"
		return r.as(g.alias())
	}
	name := fmt.Sprint("w", len(g.ctes)+1)
	g.with = append(g.with, fmt.Sprintf("%s AS %s(%s)", name, pick(g.rng, "", "", "", "MATERIALIZED "), r.sql))
	r.sql = name
	g.ctes = append(g.ctes, r)
	return r.as(g.alias())
}

// from is what follows FROM, up to and including a WHERE clause.
func (g *generator) from(depth int) relation {
	r := g.item(depth)
	joins := pick(g.rng, 0, 0, 0, 1, 1, 1, 2)
	for range joins {
		switch {
		case !g.monotone && g.chance(15):
			r = g.joinLateral(r)
		case !g.monotone && joins == 1 && g.chance(15):
			r = g.joinUsing(r, g.table())
		default:
			r = g.join(r, g.item(depth))
		}
		g.filters = true
	}
	switch {
	case !g.monotone && g.chance(25):
		r.sql += "\nWHERE " + g.subqueryCondition(r, depth)
	case g.chance(35):
		r.sql += "\nWHERE " + g.comparison(r)
		g.filters = true
	}
	return r
}

func (g *generator) joinType() string {
	if g.monotone {
		return "JOIN"
	}
	return pick(g.rng, "JOIN", "JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
}

// joined is the rows of a join, but not its SQL.
func joined(left, right relation, how string) relation {
	r := relation{keyed: left.keyed && right.keyed, rows: max(left.rows, right.rows, left.rows*right.rows/6)}
	if how == "FULL JOIN" {
		// An unmatched row of each side could have NULL in all of the key.
		r.keyed = r.keyed && slices.ContainsFunc(slices.Concat(left.key, right.key), func(c column) bool { return c.notNull })
	}
	if how == "RIGHT JOIN" || how == "FULL JOIN" {
		left = left.padded()
	}
	if how == "LEFT JOIN" || how == "FULL JOIN" {
		right = right.padded()
	}
	r.columns = slices.Concat(left.columns, right.columns)
	r.key = slices.Concat(left.key, right.key)
	return r
}

func (g *generator) join(left, right relation) relation {
	how := g.joinType()
	r := joined(left, right, how)
	a := g.column(left, integer)
	b := g.column(right, integer)
	operator := "="
	switch {
	case a.name == "" || b.name == "" || g.chance(4):
		r = joined(left, right, "JOIN")
		r.rows = left.rows * right.rows
		r.sql = left.sql + "\nCROSS JOIN " + right.sql
		return small(r, left)
	case right.keyed && len(right.key) == 1 && right.key[0].kind == integer && g.chance(65):
		b = right.key[0]
		r.rows = max(left.rows, right.rows)
		if how == "JOIN" || how == "LEFT JOIN" {
			r.keyed = left.keyed
			r.key = left.key
		}
	case how != "FULL JOIN" && g.chance(20):
		operator = pick(g.rng, "<", "IS NOT DISTINCT FROM")
		r.rows *= 3
	}
	r.sql = fmt.Sprintf("%s\n%s %s ON %s %s %s", left.sql, how, right.sql, a.sql, operator, b.sql)
	if how != "FULL JOIN" && g.chance(20) {
		r.sql += " AND " + g.comparison(r)
	}
	return small(r, left)
}

// small is the join, or its left side alone if the join would be slow to compare.
func small(join, left relation) relation {
	if join.rows > maxRows {
		return left
	}
	return join
}

// joinUsing joins on the column g, if both sides have it. The merged column is unqualified, so no join may follow.
func (g *generator) joinUsing(left, right relation) relation {
	isG := func(c column) bool { return c.name == "g" }
	if !slices.ContainsFunc(left.columns, isG) || !slices.ContainsFunc(right.columns, isG) {
		return g.join(left, right)
	}
	how := g.joinType()
	r := joined(left, right, how)
	r.sql = fmt.Sprintf("%s\n%s %s USING (g)", left.sql, how, right.sql)
	r.columns = append(r.columns, column{sql: "(g + 0)", kind: integer})
	return small(r, left)
}

func (g *generator) joinLateral(left relation) relation {
	right := g.lateral(left)
	how := pick(g.rng, "JOIN", "LEFT JOIN")
	r := joined(left, right, how)
	r.sql = fmt.Sprintf("%s\n%s LATERAL %s ON true", left.sql, how, right.sql)
	r.rows = left.rows * right.rows
	return small(r, left)
}
