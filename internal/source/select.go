package source

import (
	"fmt"
	"maps"
	"math/big"
	"strings"

	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// Dialect is how a database spells the SELECT that wraps a staging file.
type Dialect struct {
	sqltext.Dialect
	// Unset is the condition that a quoted cursor column has no value. Nil: IS NULL.
	Unset func(column string, c *Cursor) string
	// Compare is "column op value", for a quoted column of the cursor's type.
	Compare func(column, op string, c *Cursor, value *big.Rat) string
	// Extremes are the values of :'since' and :'until' that leave no row out.
	Extremes func(c *Cursor) (low, high string)
}

// Unbounded is a staging file's query for describing, before its cursor's type is known.
func Unbounded(step *project.Step, params project.Params) (sqltext.Query, error) {
	var nulls []sqltext.Edit
	for _, t := range step.File.Code {
		if step.IsDelta() && t.Kind == sqltext.Param && (t.Name() == project.Since || t.Name() == project.Until) {
			nulls = append(nulls, sqltext.Edit{From: t.Pos, To: t.End(), Text: "NULL"})
		}
	}
	return step.Query(withWindow(step, params, "0", "0"), nulls...)
}

func withWindow(step *project.Step, params project.Params, since, until string) project.Params {
	all := project.Params{}
	maps.Copy(all, params)
	if step.IsDelta() {
		all[project.Since], all[project.Until] = since, until
	}
	return all
}

// Query is a staging file's query, with the window filled in where the file places it.
func (d Dialect) Query(s *Shape, w Window) (sqltext.Query, error) {
	var since, until string
	if s.Cursor != nil {
		since, until = d.Extremes(s.Cursor)
	}
	if !w.Whole() && s.Cursor != nil && w.By.Column == s.Cursor.Column {
		if since = w.By.Format(w.From); w.To != nil {
			until = w.By.Format(w.To)
		}
	}
	return s.Step.Query(withWindow(s.Step, s.Params, since, until), admitNulls(s.Step)...)
}

// admitNulls gives the edits that keep a file's own "cursor >= :'since'" from leaving out the rows that have no cursor yet.
func admitNulls(step *project.Step) (edits []sqltext.Edit) {
	ts := step.File.Code
	for i, t := range ts {
		if t.Kind != sqltext.Param || t.Name() != project.Since && t.Name() != project.Until {
			continue
		}
		column, last := i-1, i
		for ts.At(column).Is("<", ">", "=") {
			column--
		}
		first := column
		for ts.At(first - 1).Is(".") {
			first -= 2
		}
		if ts.At(i + 1).Is("::") {
			last += 2
		}
		ends := last == len(ts)-1 || ts.At(last+1).Is("and", "or", ")", "order", "group", "union")
		if ends && ts.At(first-1).Is("where", "and", "or", "(") && ts.At(column).IsName() && strings.EqualFold(ts[column].Name(), step.Cursor) {
			isNull := " OR " + step.File.Text[ts[first].Pos:ts[column].End()] + " IS NULL)"
			edits = append(edits, sqltext.Edit{From: ts[first].Pos, To: ts[first].Pos, Text: "("}, sqltext.Edit{From: ts[last].End(), To: ts[last].End(), Text: isNull})
		}
	}
	return edits
}

// Select is the statement that reads what a request asks for.
func (d Dialect) Select(r Request) (string, sqltext.Query, error) {
	var list []string
	for _, c := range r.Columns() {
		item := "s." + d.Ident(c.Name)
		if c.Expr != "" {
			item = strings.ReplaceAll(c.Expr, "%s", item)
		}
		list = append(list, item)
	}
	columns := strings.Join(list, ", ")
	q, err := d.Query(r.Shape, r.Window)
	if err != nil {
		return "", q, err
	}
	inWindow := fmt.Sprintf("FROM (%s\n) s%s", q.Text, d.where(r))
	if r.Limit > 0 {
		inWindow += fmt.Sprint(" LIMIT ", r.Limit)
	}
	if r.Window.Whole() || len(r.CompleteBy) == 0 {
		return "SELECT " + columns + " " + inWindow, q, nil
	}
	all, err := d.Query(r.Shape, Window{})
	var key, null []string
	for _, name := range r.CompleteBy {
		key, null = append(key, "s."+d.Ident(name)), append(null, "s."+d.Ident(name)+" IS NULL")
	}
	// IN matches no NULL, so the rows with one come all together or not at all.
	return fmt.Sprintf(`WITH nightload_touched AS (SELECT DISTINCT %[1]s %[2]s)
SELECT %[3]s FROM (%[4]s
) s WHERE (%[1]s) IN (SELECT * FROM nightload_touched)
UNION ALL
SELECT %[3]s FROM (%[4]s
) s WHERE (%[5]s) AND EXISTS (SELECT 1 FROM nightload_touched s WHERE %[5]s)`,
		strings.Join(key, ", "), inWindow, columns, all.Text, strings.Join(null, " OR ")), q, err
}

func (d Dialect) where(r Request) string {
	w := r.Window
	if w.Whole() || w.To == nil && r.Shape.Step.PlacesWindow {
		return ""
	}
	column := "s." + d.Ident(w.By.Column)
	if w.To == nil {
		return " WHERE " + d.Compare(column, ">=", w.By, w.From) + " OR " + d.unset(column, w.By)
	}
	return " WHERE " + d.Compare(column, ">=", w.By, w.From) + " AND " + d.Compare(column, "<", w.By, w.To)
}

func (d Dialect) unset(column string, c *Cursor) string {
	if d.Unset != nil {
		return d.Unset(column, c)
	}
	return column + " IS NULL"
}

// CheckNames refuses result columns that could not be a table's.
func CheckNames(step *project.Step, names []string) error {
	seen := map[string]bool{}
	for i, name := range names {
		switch {
		case name == "?column?" || name == "":
			return step.Errorf("column %d has no name: give it one with AS", i+1)
		case seen[name]:
			return step.Errorf("two columns are named %q: rename one with AS", name)
		case len(name) > 63:
			return step.Errorf("the name of column %d is longer than PostgreSQL's 63 bytes: give it one with AS", i+1)
		}
		seen[name] = true
	}
	if len(names) == 0 {
		return step.Errorf("the SELECT has no columns")
	}
	return nil
}

// Assigns reports whether a trigger's text sets a column, at the start of a statement or in an UPDATE's SET list.
func Assigns(trigger sqltext.Tokens, column string) bool {
	for i, t := range trigger {
		before, after := i-1, i+1
		if trigger.At(before).Is(".") {
			before -= 2
		}
		if trigger.At(after).Is(":") {
			after++
		}
		// After THEN it would be set only sometimes.
		if t.IsName() && strings.EqualFold(t.Name(), column) && trigger.At(after).Is("=") && trigger.At(before).Is("begin", ";", "set", ",") {
			return true
		}
	}
	return false
}
