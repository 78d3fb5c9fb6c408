package querygen

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// generator makes one statement.
type generator struct {
	rng      *rand.Rand
	main     []relation // the first table read is one of these
	others   []relation // later ones may be one of these instead
	lookups  bool       // whether functions that read dwh tables may be called
	monotone bool       // only shapes in which deleting a row can take keys away, but add none

	aliases int
	ctes    []relation
	with    []string   // the definitions of ctes
	read    []relation // the tables read so far
	filters bool       // a WHERE or a join may reject a row
}

func (g *generator) chance(percent int) bool { return g.rng.IntN(100) < percent }

// statement is a query with its WITH clause.
func (g *generator) statement(depth int) relation {
	r := g.query(depth)
	if len(g.with) > 0 {
		r.sql = "WITH " + strings.Join(g.with, ",\n") + "\n" + r.sql
	}
	return r
}

func (g *generator) query(depth int) relation {
	if g.monotone {
		return pick(g.rng, g.projection, g.projection, g.grouped, g.grouped, g.shards)(depth)
	}
	shape := pick(g.rng, g.projection, g.projection, g.projection, g.grouped, g.grouped, g.grouped, g.grouped, g.grouped,
		g.total, g.rollup, g.windowed, g.windowed, g.distinct, g.distinctOn, g.shards, g.setOperation, g.setOperation)
	r := shape(depth)
	if !strings.HasPrefix(r.sql, "SELECT DISTINCT ON") && g.chance(10) {
		r.sql += fmt.Sprintf("\nORDER BY %s LIMIT %d%s", g.fullOrder(r), 1+g.rng.IntN(6), pick(g.rng, "", "", " OFFSET 1"))
		r.rows = min(r.rows, 6)
	}
	return r
}

// rowwise starts a select list with the key of the rows, most of the time, and some values.
func (g *generator) rowwise(from relation) (*selectList, relation) {
	list := &selectList{}
	r := relation{rows: from.rows}
	if from.keyed && g.chance(85) {
		r.keyed = true
		r.key = list.addAll(from.key)
	}
	list.add(g.grouping(from))
	for range 1 + g.rng.IntN(3) {
		list.add(g.anyValue(from))
	}
	return list, r
}

// selecting completes a relation with its SQL and columns.
func selecting(r relation, list *selectList, from string) relation {
	r.sql = fmt.Sprintf("SELECT %s\nFROM %s", list, from)
	r.columns = list.columns
	return r
}

func (g *generator) projection(depth int) relation {
	from := g.from(depth)
	list, r := g.rowwise(from)
	if !g.monotone && g.chance(30) {
		list.add(g.scalar(from))
	}
	return selecting(r, list, from.sql)
}

// windowed has one window only: two could pair their values differently among equal rows.
func (g *generator) windowed(depth int) relation {
	from := g.from(depth)
	list, r := g.rowwise(from)
	list.add(g.window(from))
	return selecting(r, list, from.sql)
}

// groups is one or two different things to group by.
func (g *generator) groups(from relation) []column {
	groups := []column{g.grouping(from)}
	if other := g.anyValue(from); other.sql != groups[0].sql && g.chance(35) {
		groups = append(groups, other)
	}
	return groups
}

func (g *generator) addMeasures(list *selectList, from relation) {
	for range 1 + g.rng.IntN(3) {
		list.add(g.measure(from))
	}
}

func (g *generator) grouped(depth int) relation {
	from := g.from(depth)
	list := &selectList{}
	groups := g.groups(from)
	r := relation{keyed: true, key: list.addAll(groups), rows: min(from.rows, 8*len(groups)*len(groups))}
	g.addMeasures(list, from)
	sql := from.sql + "\nGROUP BY " + ordinals(len(groups))
	if !g.monotone && g.chance(20) {
		list.add(g.aboveAggregate(from, groups[0]))
	}
	if !g.monotone && g.chance(20) {
		c := g.aggregate(from)
		sql += "\nHAVING " + pick(g.rng, "count(*) > 1", c.sql+" > "+g.literal(c.kind))
	}
	return selecting(r, list, sql)
}

// aboveAggregate is a window over groups: a rank, a running total or a share of the total.
func (g *generator) aboveAggregate(from relation, group column) column {
	switch g.rng.IntN(3) {
	case 0:
		return column{sql: "rank() OVER (ORDER BY " + g.aggregate(from).sql + " DESC)", kind: integer}
	case 1:
		return column{sql: fmt.Sprintf("sum(sum(%s)) OVER (ORDER BY %s)", g.column(from, numeric).sql, group.sql), kind: numeric}
	}
	return column{sql: "round(count(*) / sum(count(*)) OVER (), 4)", kind: numeric}
}

func (g *generator) total(depth int) relation {
	from := g.from(depth)
	list := &selectList{}
	g.addMeasures(list, from)
	return selecting(relation{keyed: true, rows: 1}, list, from.sql)
}

func (g *generator) rollup(depth int) relation {
	from := g.from(depth)
	list := &selectList{}
	groups := []column{g.grouping(from)}
	if other := g.grouping(from); other.sql != groups[0].sql {
		groups = append(groups, other)
	}
	r := relation{key: list.addAll(nullable(groups)), rows: min(2*from.rows+1, 30)}
	if g.chance(60) {
		r.keyed = true
		r.key = append(r.key, list.add(column{sql: "grouping(" + commas(groups) + ")", kind: integer, notNull: true}))
	}
	g.addMeasures(list, from)
	return selecting(r, list, fmt.Sprintf("%s\nGROUP BY %s (%s)", from.sql, pick(g.rng, "ROLLUP", "ROLLUP", "CUBE"), commas(groups)))
}

func (g *generator) distinct(depth int) relation {
	from := g.from(depth)
	list := &selectList{}
	r := selecting(relation{keyed: true, key: list.addAll(g.groups(from)), rows: min(from.rows, 15)}, list, from.sql)
	r.sql = strings.Replace(r.sql, "SELECT", "SELECT DISTINCT", 1)
	return r
}

func (g *generator) distinctOn(depth int) relation {
	from := g.from(depth)
	list := &selectList{}
	on := g.grouping(from)
	r := relation{keyed: true, key: []column{list.add(on)}, rows: min(from.rows, 8)}
	list.add(g.anyValue(from))
	list.add(g.anyValue(from))
	r = selecting(r, list, fmt.Sprintf("%s\nORDER BY %s, %s", from.sql, on.sql, g.fullOrder(from)))
	r.sql = strings.Replace(r.sql, "SELECT", "SELECT DISTINCT ON ("+on.sql+")", 1)
	return r
}

// shards is a UNION ALL whose branches a constant tells apart.
func (g *generator) shards(int) relation {
	kinds := []kind{integer, g.anyKind(), g.anyKind()}
	r := relation{keyed: true}
	var branches []string
	for shard := range 2 {
		from := g.table()
		if g.chance(30) {
			from.sql += " WHERE " + g.comparison(from)
			g.filters = true
		}
		id := g.column(from, integer)
		if from.keyed && len(from.key) == 1 && from.key[0].kind == integer && from.key[0].notNull {
			id = from.key[0]
		} else {
			r.keyed = false
			id.notNull = false
		}
		list := &selectList{}
		key := list.addAll([]column{{sql: fmt.Sprint(shard), kind: integer, notNull: true}, id})
		for _, k := range kinds {
			list.add(g.value(from, k))
		}
		if shard == 0 {
			r.key = key
			r.columns = nullable(list.columns)
		}
		r.rows += from.rows
		branches = append(branches, fmt.Sprintf("SELECT %s FROM %s", list, from.sql))
	}
	r.sql = strings.Join(branches, "\nUNION ALL\n")
	return r
}

func (g *generator) setOperation(depth int) relation {
	kinds := []kind{integer, g.anyKind()}[:1+g.rng.IntN(2)]
	var r relation
	var branches []string
	for range 2 {
		from := g.from(depth)
		list := &selectList{}
		for _, k := range kinds {
			list.add(g.value(from, k))
		}
		if r.columns == nil {
			r.columns = nullable(list.columns)
		}
		r.rows += from.rows
		branches = append(branches, selecting(r, list, from.sql).sql)
	}
	operator := pick(g.rng, "UNION", "UNION", "UNION ALL", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL")
	if !strings.HasSuffix(operator, "ALL") {
		r.keyed = true
		r.key = slices.Clone(r.columns)
		r.rows = min(r.rows, 25)
	}
	r.sql = strings.Join(branches, "\n"+operator+"\n")
	return r
}
