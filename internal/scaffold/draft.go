package scaffold

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightload/internal/source"
)

// Alter adds what makes a dwh table hold the wanted columns, and returns those statements.
// unfilled are its columns that have no other reason to be there.
func (m *Migration) Alter(name string, have, want []source.Column, unfilled []string) string {
	alter := "ALTER TABLE dwh." + spell(name)
	var sql strings.Builder
	for _, w := range want {
		column, to := spell(w.Name), shortTypes.Replace(w.Type)
		i := slices.IndexFunc(have, func(h source.Column) bool { return h.Name == w.Name })
		switch {
		case i < 0:
			fmt.Fprintf(&sql, "%s ADD COLUMN %s %s;\n", alter, column, to)
			m.Down = append(m.Down, fmt.Sprintf("%s DROP COLUMN %s;\n", alter, column))
		case have[i].Type == w.Type:
		case holds(w.Type, have[i].Type):
			fmt.Fprintf(&sql, "%s ALTER COLUMN %s TYPE %s;\n", alter, column, to)
			m.Down = append(m.Down, fmt.Sprintf("-- %s ALTER COLUMN %s TYPE %s;\n", alter, strings.ReplaceAll(column, "\n", " "), shortTypes.Replace(have[i].Type)))
		default:
			m.Remarks = append(m.Remarks, fmt.Sprintf("%s ALTER COLUMN %s TYPE %s;  (it is %s)", alter, column, to, shortTypes.Replace(have[i].Type)))
		}
	}
	for _, column := range unfilled {
		m.Remarks = append(m.Remarks, fmt.Sprintf("%s DROP COLUMN %s;  (the file does not fill it)", alter, spell(column)))
	}
	if sql.Len() > 0 {
		m.Up = append(m.Up, sql.String())
	}
	return sql.String()
}

var (
	modifiers = regexp.MustCompile(`\((\d+)(?:,(\d+))?\)`)
	// Within a family, each type holds every value of those before it.
	families = [][]string{{"smallint", "integer", "bigint", "numeric"}, {"real", "double precision"}, {"character varying", "text"},
		{"date", "timestamp without time zone"}, {"timestamp with time zone"}}
	integerDigits = map[string]int{"smallint": 5, "integer": 10, "bigint": 19}
)

// holds reports whether type wide can hold every value of type narrow.
func holds(wide, narrow string) bool {
	parse := func(t string) (base string, size, scale int, sized bool) {
		base, size = modifiers.ReplaceAllString(t, ""), integerDigits[t]
		if m := modifiers.FindStringSubmatch(t); m != nil {
			size, _ = strconv.Atoi(m[1])
			scale, _ = strconv.Atoi(m[2])
		}
		return base, size, scale, size > 0 || modifiers.MatchString(t)
	}
	w, wSize, wScale, wSized := parse(wide)
	n, nSize, nScale, nSized := parse(narrow)
	return slices.ContainsFunc(families, func(f []string) bool { return slices.Contains(f, n) && slices.Index(f, w) >= slices.Index(f, n) }) &&
		(!wSized || nSized && wScale >= nScale && wSize-wScale >= nSize-nScale)
}
