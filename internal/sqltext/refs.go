package sqltext

import (
	"slices"
	"strings"
)

// Ref is one mention of a relation: the tokens from First to Last.
type Ref struct {
	Name
	First, Last int
	Written     bool // the statement creates, changes or drops it
}

// Refs is what a piece of SQL mentions. It errs towards too many tables and
// calls; the catalog settles which of them exist.
type Refs struct {
	Tables []Ref
	Calls  []Name
	// Selective are the parameters used outside select lists, which can
	// therefore decide which rows come out.
	Selective []string
	// Stamps are result columns that hold only the time of the load, as in
	// "now() AS loaded_at".
	Stamps []string
	// Clock is the first other keyword or literal whose value depends on when,
	// or by whom, the SQL is run.
	Clock string
	// ClockFilters is set when a condition reads the clock.
	ClockFilters bool
	// Groups is set when rows may be combined or ranked, by more than a plain DISTINCT.
	Groups bool
	// Dynamic is set by EXECUTE, which can read anything.
	Dynamic bool
}

type clause int

const (
	inOther clause = iota
	inSelect
	inFrom
	inOn
	inWhere
)

// level is the state of one pair of brackets.
type level struct {
	clause    clause
	query     bool // a statement starts here, so FROM is a clause and not part of extract()
	selective bool // an outer level is past its select list
	condition bool // an outer level is in a condition
}

var (
	clockWords = []string{"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp",
		"current_user", "current_role", "session_user", "tablesample"}
	clockLiterals = []string{"'now'", "'today'", "'yesterday'", "'tomorrow'"}
	stampWords    = []string{"now", "current_timestamp", "current_date", "localtimestamp",
		"transaction_timestamp", "statement_timestamp", "clock_timestamp"}
	clauseEnds = []string{"group", "order", "limit", "offset", "fetch", "window", "union", "intersect", "except",
		"returning", "set", "for", "values"}
	notTables = []string{"select", "with", "values", "table", "lateral", "only", "if", "not", "exists", "set",
		"materialized", "concurrently", "rows", "of", "strict"}
)

// Scan finds what the tokens mention.
func Scan(ts Tokens) Refs {
	var r Refs
	stack := []level{{}}
	ctes := map[string]bool{}
	wantTable, written := false, false
	for i := 0; i < len(ts); i++ {
		t, top := ts[i], &stack[len(stack)-1]
		condition := top.condition || top.clause == inOn || top.clause == inWhere
		selective := top.selective || condition || top.clause == inOther && top.query
		r.ClockFilters = r.ClockFilters || condition && t.Is(stampWords...) && (!t.Is("now") || ts.At(i+1).Is("("))
		r.Groups = r.Groups || t.Is("group", "over", "limit", "fetch", "offset", "intersect", "except") || t.Is("distinct") && ts.At(i+1).Is("on")
		if top.clause == inSelect && !condition && len(r.Stamps) < 16 {
			if name, last := stamp(ts, i); name != "" && (len(stack) == 1 || onlyPassedOn(ts, name, last)) {
				r.Stamps, i = append(r.Stamps, name), last
				continue
			}
		}
		keyword := !ts.At(i - 1).Is(".")
		switch {
		case t.Is("(", "["):
			next := level{selective: selective, condition: condition}
			if wantTable && top.clause == inFrom {
				next.clause = inFrom
			} else if wantTable = false; top.clause == inFrom {
				next.selective = true // arguments of a table function
			}
			stack = append(stack, next)
		case t.Is(")", "]"):
			stack, wantTable = stack[:max(1, len(stack)-1)], false
		case t.Is(";"):
			*top, wantTable = level{}, false
		case t.Kind == Param:
			// One that a WITH query or subquery selects as it is may be compared further on.
			if selective || top.clause == inFrom || len(stack) > 1 && top.query && ts.At(i-1).Is("select", ",") && !ts.At(i+1).Is("*", "/") {
				r.Selective = append(r.Selective, t.Name())
			}
			wantTable = false
		case t.Kind == String && slices.Contains(clockLiterals, strings.ToLower(t.Text)), keyword && t.Is(clockWords...),
			t.Is("age") && ts.At(i+1).Is("(") && len(ts[i+2:ts.Closing(i+1)].Split(",")) == 1:
			if r.Clock == "" {
				r.Clock = t.Text
			}
		case t.Is(","):
			if top.clause == inOn {
				top.clause = inFrom
			}
			wantTable, written = top.clause == inFrom, false
		case !keyword || !t.IsName():
			wantTable = false
		case t.Is("select", "perform"):
			top.clause, top.query, wantTable = inSelect, true, false
		case t.Is("from") && !ts.At(i-1).Is("distinct") && (top.query || ts.At(i-1).Is("delete")), t.Is("join"),
			t.Is("using") && !ts.At(i+1).Is("("):
			top.clause, top.query, wantTable, written = inFrom, true, true, ts.At(i-1).Is("delete")
		case t.Is("into", "truncate", "view"), t.Is("update") && !ts.At(i-1).Is("for", "do", "key", "then"):
			top.query, wantTable, written = true, true, true
		case t.Is("table"):
			wantTable, written = true, ts.At(i-1).Kind == Word && !ts.At(i-1).Is("as", "union", "all", "except", "intersect", "lock")
		case t.Is("on") && top.clause == inFrom:
			top.clause = inOn
		case t.Is("where", "having"):
			top.clause, wantTable = inWhere, false
		case t.Is(clauseEnds...) && !ts.At(i-1).Is("within", "as"):
			top.clause, wantTable = inOther, false
		case t.Is("execute"):
			r.Dynamic = true
		case wantTable && t.Is(notTables...):
		default:
			name, last := qualified(ts, i)
			switch call := ts.At(last + 1).Is("("); {
			case cteAs(ts, i) > 0:
				ctes[name.Name] = true
			case wantTable && (written || !call):
				if name.Schema != "" || !ctes[name.Name] {
					r.Tables = append(r.Tables, Ref{name, i, last, written})
				}
			case call && !t.Is("as"):
				r.Calls = append(r.Calls, name)
			}
			i, wantTable = last, false
		}
	}
	return r
}

// qualified reads a dotted name and keeps its last two parts.
func qualified(ts Tokens, i int) (name Name, last int) {
	name.Name = ts[i].Name()
	for ts.At(i+1).Is(".") && ts.At(i+2).IsName() {
		i += 2
		name = Name{name.Name, ts[i].Name()}
	}
	return name, i
}

// cteAs is the index of AS if the token at i names a WITH query, and otherwise 0.
func cteAs(ts Tokens, i int) int {
	if !ts.At(i-1).Is("with", "recursive", ",") {
		return 0
	}
	if ts.At(i + 1).Is("(") {
		i = ts.Closing(i + 1)
	}
	if ts.At(i+1).Is("as") && (ts.At(i+2).Is("materialized", "not") || ts.At(i+2).Is("(") && ts.At(i+3).Is("select", "with", "values", "table", "(", "insert", "update", "delete")) {
		return i + 1
	}
	return 0
}

// stamp matches a select item such as "now()::date AS name" that starts at i.
func stamp(ts Tokens, i int) (name string, last int) {
	if !ts.At(i-1).Is(",", "select") || !ts[i].Is(stampWords...) {
		return "", 0
	}
	if ts.At(i + 1).Is("(") {
		i = ts.Closing(i + 1)
	}
	if ts.At(i+1).Is("at") && ts.At(i+4).Kind == String { // AT TIME ZONE 'x'
		i += 4
	}
	if ts.At(i + 1).Is("::") {
		i += 2
	}
	if ts.At(i + 1).Is("as") {
		i++
	}
	if !ts.At(i+1).IsName() || !ts.At(i+2).Is(",", "from") {
		return "", 0
	}
	return ts[i+1].Name(), i + 1
}

// onlyPassedOn reports whether a subquery's column, named at token i, is at most selected further out under its own name.
func onlyPassedOn(ts Tokens, name string, i int) bool {
	for j, t := range ts {
		before := j - 1
		if ts.At(before).Is(".") {
			before -= 2
		}
		keyword := t.Is("at") && ts.At(j+1).Is("time") && ts.At(j+2).Is("zone")
		if j != i && !keyword && t.IsName() && t.Name() == name && (!ts.At(before).Is("select", ",") || !ts.At(j+1).Is(",", "from")) {
			return false
		}
	}
	return true
}
