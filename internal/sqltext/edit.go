package sqltext

import (
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"
)

// Query is a file's SQL as it is sent, with the way back to the file's positions.
type Query struct {
	Text   string
	File   *File
	shifts []shift
}

// shift says that from offset sent in the query on, the text is that at offset file.
type shift struct{ sent, file int }

// Edit replaces the bytes [From, To) of a file.
type Edit struct {
	From, To int
	Text     string
}

var bareValue = regexp.MustCompile(`^(-?[0-9]+(\.[0-9]+)?|[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)?)$`)

// Bind gives the edits that fill in the parameters.
func (f *File) Bind(values map[string]string) ([]Edit, error) {
	var edits []Edit
	for _, t := range f.Params(func(name string) bool { _, ok := values[name]; return ok }) {
		name := t.Name()
		value, ok := values[name]
		switch {
		case !ok:
			return nil, f.Errorf(t.Pos, "parameter %q has no value: pass --param %s=VALUE, or set it under [params] in config.toml", name, name)
		case t.Text[1] == '\'':
			value = f.Dialect.Literal(value)
		case t.Text[1] == '"':
			value = f.Dialect.Ident(value)
		case !bareValue.MatchString(value):
			return nil, f.Errorf(t.Pos, "%s takes only a number or a plain name, not %q: write :'%s' for text", t.Text, value, name)
		case value[0] == '-':
			value = " " + value // after a minus sign it would open a comment
		}
		edits = append(edits, Edit{t.Pos, t.End(), value})
	}
	return edits, nil
}

// afterTable are the keywords that can follow a table in FROM and are not its alias.
var afterTable = append([]string{"where", "having", "on", "using", "join", "inner", "left", "right", "full", "cross", "natural"}, clauseEnds...)

// Substitute gives the edits that make the file read item, another table or a bracketed query, wherever it reads table.
func (f *File) Substitute(table Name, item string) []Edit {
	var edits []Edit
	ts := f.Code
	for _, r := range Scan(ts).Tables {
		if r.Name != table {
			continue
		}
		e := Edit{ts[r.First].Pos, ts[r.Last].End(), item}
		if next := ts.At(r.Last + 1); !next.IsName() || next.Is(afterTable...) {
			e.Text += " AS " + Ident(table.Name)
		}
		if before := ts.At(r.First - 1); before.Is("table") {
			e.From, e.Text = before.Pos, "SELECT * FROM "+e.Text
		} else if before.Is("only") {
			e.From = before.Pos
		}
		edits = append(edits, e)
	}
	for i, t := range ts { // schema.table.column becomes table.column
		if t.IsName() && ts.At(i+1).Is(".") && ts.At(i+3).Is(".") && (Name{t.Name(), ts[i+2].Name()}) == table {
			edits = append(edits, Edit{t.Pos, ts[i+2].Pos, ""})
		}
	}
	return edits
}

// Inline gives the edits that have the planner look into every WITH query, however often it is used.
func (f *File) Inline() []Edit {
	var edits []Edit
	ts := f.Code
	for i, t := range ts {
		if as := cteAs(ts, i); t.IsName() && as > 0 && !ts[as+1].Is("not") {
			open := ts.At(as + 1)
			if open.Is("materialized") {
				open = ts.At(as + 2)
			}
			edits = append(edits, Edit{ts[as].End(), max(open.Pos, ts[as].End()), " NOT MATERIALIZED "})
		}
	}
	return edits
}

// Render is the file's code with the edits made, fit to be put in brackets.
// Of two edits to one place the first counts.
func (f *File) Render(edits ...Edit) Query {
	q := Query{File: f}
	if len(f.Code) == 0 {
		return q
	}
	var b strings.Builder
	at, end := f.Code[0].Pos, f.Code[len(f.Code)-1].End()
	for _, e := range slices.SortedStableFunc(slices.Values(edits), func(a, b Edit) int { return a.From - b.From }) {
		if e.From < at {
			continue
		}
		q.shifts = append(q.shifts, shift{b.Len(), at})
		b.WriteString(f.Text[at:e.From])
		b.WriteString(e.Text)
		at = e.To
	}
	q.shifts = append(q.shifts, shift{b.Len(), at})
	b.WriteString(f.Text[at:end])
	q.Text = b.String()
	return q
}

// Place maps a position that the server reported (in characters, from 1) in a
// statement that wraps the query back to the file. It is just the path when
// the position lies outside the query.
func (q Query) Place(statement string, position int) string {
	start := strings.Index(statement, q.Text)
	offset := 0
	for n := 1; n < position && offset < len(statement); n++ {
		_, size := utf8.DecodeRuneInString(statement[offset:])
		offset += size
	}
	offset -= start
	if position == 0 || start < 0 || offset < 0 || offset > len(q.Text)+1 || len(q.shifts) == 0 {
		return q.File.Path
	}
	i := sort.Search(len(q.shifts), func(i int) bool { return q.shifts[i].sent > offset }) - 1
	pos := q.shifts[i].file + offset - q.shifts[i].sent
	if i+1 < len(q.shifts) {
		pos = min(pos, q.shifts[i+1].file-1)
	}
	return q.File.Place(pos)
}
