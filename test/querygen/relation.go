// Package querygen makes random projects, and random changes to their sources, from a seed.
// Every query's result is determined by its inputs, if numbers are compared by value.
package querygen

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// kind is a family of types. Its value starts the name of a computed column.
type kind string

const (
	integer kind = "i"
	numeric kind = "n"
	float   kind = "f"
	text    kind = "t"
	date    kind = "d"
)

// column is a column of a relation, or an expression over one.
type column struct {
	sql     string
	name    string // empty for an expression
	kind    kind
	notNull bool
}

// relation is a table, a FROM clause or a query, with what is known of its rows.
type relation struct {
	sql     string
	columns []column
	keyed   bool     // no two rows agree in key, taking NULLs as equal
	key     []column // empty if keyed means at most one row
	rows    int      // a guess, to keep joins small
	file    *File    // the generated file that fills it, if any
}

// as is the relation under an alias.
func (r relation) as(alias string) relation {
	qualify := func(columns []column) []column {
		columns = slices.Clone(columns)
		for i := range columns {
			columns[i].sql = alias + "." + columns[i].name
		}
		return columns
	}
	r.sql += " " + alias
	r.columns = qualify(r.columns)
	r.key = qualify(r.key)
	return r
}

// padded is the relation as the optional side of an outer join.
func (r relation) padded() relation {
	r.columns = nullable(r.columns)
	r.key = nullable(r.key)
	return r
}

func nullable(columns []column) []column {
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i].notNull = false
	}
	return columns
}

func (r relation) ofKind(k kind) []column {
	return slices.DeleteFunc(slices.Clone(r.columns), func(c column) bool { return c.kind != k })
}

// tieBreak is the columns that order the rows fully, but for rows that are equal.
func (r relation) tieBreak() []column {
	if r.keyed && len(r.key) > 0 {
		return r.key
	}
	return r.columns
}

// selectList is the result columns of a query being built.
type selectList struct {
	items   []string
	columns []column
}

// add appends an expression, and returns the result column. A column keeps its name if that is free.
func (l *selectList) add(c column) column {
	item := c.sql
	if c.name == "" || slices.ContainsFunc(l.columns, func(other column) bool { return other.name == c.name }) {
		c.name = l.freeName(c.kind)
		item += " AS " + c.name
	}
	c.sql = c.name
	l.items = append(l.items, item)
	l.columns = append(l.columns, c)
	return c
}

func (l *selectList) freeName(k kind) string {
	for i := 1; ; i++ {
		name := fmt.Sprint(k, i)
		if !slices.ContainsFunc(l.columns, func(c column) bool { return c.name == name }) {
			return name
		}
	}
}

func (l *selectList) addAll(columns []column) []column {
	var added []column
	for _, c := range columns {
		added = append(added, l.add(c))
	}
	return added
}

func (l *selectList) String() string { return strings.Join(l.items, ", ") }

func commas(columns []column) string {
	var items []string
	for _, c := range columns {
		items = append(items, c.sql)
	}
	return strings.Join(items, ", ")
}

// ordinals is "1, 2, ..., n".
func ordinals(n int) string {
	var items []string
	for i := range n {
		items = append(items, fmt.Sprint(i+1))
	}
	return strings.Join(items, ", ")
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }
