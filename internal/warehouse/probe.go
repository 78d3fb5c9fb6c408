package warehouse

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/sqltext"
)

// The planner is the loader's SQL parser. The probe asks it to plan the file
// with "each key column = a marker" on top. It pushes such a condition down to
// a scan only when no row outside the key can affect the result, and there it
// reads "expression = marker". So one EXPLAIN proves that the file can be run
// key by key, and gives the key in terms of the staging table's columns.

func marker(part int) string { return fmt.Sprintf("current_setting('nightload.key_%d', true)", part) }

var markerText = regexp.MustCompile(`^'nightload\.key_(\d+)'$`)

// keyExpr is a key column in terms of a staging row s.
type keyExpr struct {
	sql     string
	columns []string // those it reads; none for a constant
	plain   bool     // it is one column, or a cast that keeps distinct values distinct
}

func columnExpr(name string) keyExpr {
	return keyExpr{sql: "s." + sqltext.Ident(name), columns: []string{name}, plain: true}
}

// scan is one reading of a table.
type scan struct {
	table sqltext.Name
	alias string
	exprs map[string]keyExpr // by key column
	// equals are the conditions that tie its rows to a column of another alias.
	equals []tie
	// initial is set for a scan that runs once, before any row is known.
	initial bool
}

type tie struct {
	expr          keyExpr
	alias, column string
}

// probe is what the plan with markers shows.
type probe struct {
	key       []string
	scans     []*scan
	initial   bool               // the walk is within an InitPlan
	constants map[string]keyExpr // key columns that have one value in the whole result
}

func (p *probe) walk(n pg.PlanNode, inherited map[string]keyExpr, top bool) {
	s := &scan{table: sqltext.Name{Schema: n.Schema, Name: n.Relation}, alias: n.Alias, exprs: maps.Clone(inherited)}
	p.read(&scan{exprs: s.exprs}, n.OneTime)
	if top {
		maps.Copy(p.constants, s.exprs)
	}
	defer func(outside bool) { p.initial = outside }(p.initial)
	if p.initial = p.initial || n.Relationship == "InitPlan"; n.Relation != "" {
		own := *s
		own.initial = p.initial
		own.exprs = maps.Clone(s.exprs)
		for _, condition := range []string{n.Filter, n.IndexCond, n.RecheckCond} {
			p.read(&own, condition)
		}
		p.scans = append(p.scans, &own)
	}
	for _, child := range n.Plans {
		p.walk(child, s.exprs, top && !child.IsSubquery() && child.Relationship != "Member")
	}
}

// read takes the equalities out of a condition as EXPLAIN prints it.
func (p *probe) read(s *scan, condition string) {
	tokens, _, _ := sqltext.Lex(condition)
	for _, conjunct := range unwrap(tokens).Split("and") {
		sides := unwrap(conjunct).Split("=")
		// The lexer splits operators, so "a >= b" would leave a > on the left.
		if len(sides) != 2 || isOperator(sides[0][len(sides[0])-1]) || isOperator(sides[1][0]) {
			continue
		}
		for _, pair := range [][2]sqltext.Tokens{{sides[0], sides[1]}, {sides[1], sides[0]}} {
			expr, ok := s.expression(condition, pair[0])
			if !ok || markerIn(pair[0]) >= 0 {
				continue
			}
			if part := markerIn(pair[1]); part >= 0 && part < len(p.key) && !slices.ContainsFunc(pair[1], func(t sqltext.Token) bool { return t.Is("$") }) {
				s.exprs[p.key[part]] = expr
			} else if other := uncast(pair[1]); expr.plain && len(other) == 3 {
				s.equals = append(s.equals, tie{expr, other[0].Name(), other[2].Name()})
			}
		}
	}
}

func isOperator(t sqltext.Token) bool {
	return t.Kind == sqltext.Symbol && strings.ContainsAny(t.Text, "<>!~*&|#@?^")
}

func unwrap(ts sqltext.Tokens) sqltext.Tokens {
	for ts.At(0).Is("(") && ts.Closing(0) == len(ts)-1 {
		ts = ts[1 : len(ts)-1]
	}
	return ts
}

// uncast strips the casts that keep distinct values distinct: any to text, and
// those to a wider number where the column itself is checked to be an integer.
func uncast(ts sqltext.Tokens) sqltext.Tokens {
	for {
		parts := unwrap(ts).Split("::")
		if len(parts) != 2 || !slices.Contains([]string{"text ", "character varying ", "bpchar ", "smallint ", "bigint ", "integer ", "numeric "}, parts[1].Canonical()) {
			return unwrap(ts)
		}
		ts = parts[0]
	}
}

func markerIn(ts sqltext.Tokens) int {
	for _, t := range ts {
		if m := markerText.FindStringSubmatch(t.Text); m != nil {
			part, _ := strconv.Atoi(m[1])
			return part
		}
	}
	return -1
}

// expression rewrites tokens in terms of s, if they read nothing but the scan's row.
func (s *scan) expression(text string, ts sqltext.Tokens) (e keyExpr, ok bool) {
	if bare := unwrap(ts); len(bare) == 3 && bare[1].Is(".") {
		return columnExpr(bare[2].Name()), bare[0].Name() == s.alias
	}
	var b strings.Builder
	at := ts[0].Pos
	for i, t := range ts {
		if t.Is("$", "subplan", "initplan") {
			return e, false
		}
		if !t.IsName() || !ts.At(i+1).Is(".") || ts.At(i-1).Is("::", "collate") || ts.At(i+3).Is("(") {
			continue
		}
		if t.Name() != s.alias || !ts.At(i+2).IsName() {
			return e, false
		}
		b.WriteString(text[at:t.Pos] + "s")
		at = t.End()
		if name := ts[i+2].Name(); !slices.Contains(e.columns, name) {
			e.columns = append(e.columns, name)
		}
	}
	e.sql = "(" + b.String() + text[at:ts[len(ts)-1].End()] + ")"
	e.plain = len(e.columns) == 1 && len(uncast(ts)) == 3 && uncast(ts)[1].Is(".")
	return e, true
}

// correlate gives a subquery's scan the key columns by which it is tied to an outer scan.
func (p *probe) correlate() {
	for _, inner := range p.scans {
		for _, eq := range inner.equals {
			for _, outer := range p.scans {
				for part, e := range outer.exprs {
					if _, known := inner.exprs[part]; !known && outer.alias == eq.alias && e.plain && e.columns[0] == eq.column {
						inner.exprs[part] = eq.expr
					}
				}
			}
		}
	}
}

// groups reports whether the plan combines or numbers rows of table; reads says whether it reads any.
func groups(n pg.PlanNode, table sqltext.Name) (found, reads bool) {
	reads = n.Schema == table.Schema && n.Relation == table.Name || n.Type == "CTE Scan"
	for _, child := range n.Plans {
		f, r := groups(child, table)
		found, reads = found || f, reads || r && !child.IsSubquery()
	}
	return found || reads && slices.Contains([]string{"Aggregate", "Group", "WindowAgg", "Unique", "SetOp", "Limit"}, n.Type), reads
}

// drivenBy reports whether every result row comes from a row of a table that is one of them.
func drivenBy(n pg.PlanNode, them func(sqltext.Name) bool) bool {
	if n.Relation != "" {
		return them(sqltext.Name{Schema: n.Schema, Name: n.Relation})
	}
	var sides []bool
	for _, child := range n.Plans {
		if !child.IsSubquery() {
			sides = append(sides, drivenBy(child, them))
		}
	}
	switch n.JoinType {
	case "Inner", "Semi", "Right Semi":
		return slices.Contains(sides, true)
	case "Left", "Anti":
		return sides[0]
	case "Right", "Right Anti":
		return sides[1]
	}
	return len(sides) > 0 && !slices.Contains(sides, false)
}

// singleScan reports whether the plan only reads one table row by row, and whether it leaves rows out.
func singleScan(n pg.PlanNode) (single, filters bool) {
	filters = n.Filter+n.OneTime+n.IndexCond+n.RecheckCond != ""
	if n.Relation != "" {
		return true, filters
	}
	children := slices.DeleteFunc(slices.Clone(n.Plans), pg.PlanNode.IsSubquery)
	if len(children) != 1 || !slices.Contains([]string{"Result", "Gather", "Gather Merge", "Sort", "Subquery Scan"}, n.Type) {
		return false, true
	}
	single, below := singleScan(children[0])
	return single, filters || below
}

// usage is how a plan uses a staging table's columns.
type usage struct {
	tested   []string // in any condition
	selected []string // in a condition that picks rows with a given value
	wholeRow bool
}

func usageOf(plan pg.PlanNode, table sqltext.Name) (u usage) {
	var aliases []string
	plan.Walk(func(n pg.PlanNode) {
		if n.Schema == table.Schema && n.Relation == table.Name {
			aliases = append(aliases, n.Alias)
		}
	})
	column := func(ts sqltext.Tokens) (string, bool) {
		return ts.At(2).Name(), ts.At(1).Is(".") && ts[0].IsName() && slices.Contains(aliases, ts[0].Name())
	}
	plan.Walk(func(n pg.PlanNode) {
		u.wholeRow = u.wholeRow || slices.ContainsFunc(n.Output, func(item string) bool { return strings.Contains(item, ".*") })
		for _, condition := range []string{n.Filter, n.IndexCond, n.RecheckCond, n.JoinFilter, n.HashCond, n.MergeCond} {
			tokens, _, _ := sqltext.Lex(condition)
			for _, conjunct := range unwrap(tokens).Split("and") {
				sides := unwrap(conjunct).Split("=")
				picks := n.Relation != "" && (len(sides) == 2 && !isOperator(sides[0][len(sides[0])-1]) || len(unwrap(conjunct)) == 3)
				for i := range conjunct {
					if name, ok := column(conjunct[i:]); ok {
						if u.tested = append(u.tested, name); picks {
							u.selected = append(u.selected, name)
						}
					}
				}
			}
		}
	})
	return u
}
