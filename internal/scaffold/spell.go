package scaffold

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"nightload/internal/source"
	"nightload/internal/sqltext"
)

var (
	wordStart = regexp.MustCompile(`([\p{Ll}\pN])(\p{Lu})|(\p{Lu})(\p{Lu}\p{Ll}{2})`)
	notWord   = regexp.MustCompile(`[^\pL\pN]+`)
	bareName  = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)
	reserved  = strings.Fields(`all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate collation column concurrently
		constraint create cross current_catalog current_date current_role current_schema current_time current_timestamp current_user default deferrable desc distinct do
		else end except false fetch for foreign freeze from full grant group having ilike in initially inner intersect into is isnull join lateral leading left like limit
		localtime localtimestamp natural not notnull null offset on only or order outer overlaps placing primary references returning right select session_user similar
		some symmetric system_user table tablesample then to trailing true union unique user using variadic verbose when where window with`)
	systemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}
	shortTypes    = strings.NewReplacer("character varying", "varchar", " without time zone", "", "timestamp with time zone", "timestamptz")
)

// snake spells a name in snake_case, unlike any that is taken.
func snake(name string, taken []string) string {
	base := strings.Trim(notWord.ReplaceAllString(strings.ToLower(wordStart.ReplaceAllString(name, "$1${3}_$2$4")), "_"), "_")
	if base = strings.ToValidUTF8(base[:min(len(base), 60)], ""); base == "" {
		base = "unnamed"
	}
	name = base
	for n := 2; slices.Contains(taken, name) || slices.Contains(systemColumns, name); n++ {
		name = fmt.Sprint(base, "_", n)
	}
	return name
}

// spell quotes a PostgreSQL name only if it must.
func spell(name string) string {
	if bareName.MatchString(name) && !slices.Contains(reserved, name) {
		return name
	}
	return sqltext.Ident(name)
}

func spellAll(names []string) []string {
	spelt := make([]string, len(names))
	for i, name := range names {
		spelt[i] = spell(name)
	}
	return spelt
}

// selectFrom lays a SELECT out on one line if it is short, and otherwise a column to a line.
func selectFrom(items []string, from string) string {
	if line := "SELECT " + strings.Join(items, ", "); len(line) <= 100 {
		return line + "\nFROM " + from + ";\n"
	}
	return "SELECT\n    " + strings.Join(items, ",\n    ") + "\nFROM " + from + ";\n"
}

// createTable is a CREATE TABLE with its types in a column. key may be empty.
func createTable(table string, columns []source.Column, key []string) string {
	width := 0
	for _, c := range columns {
		width = max(width, utf8.RuneCountInString(spell(c.Name)))
	}
	var lines []string
	for _, c := range columns {
		line := fmt.Sprintf("    %-*s %s", width, spell(c.Name), shortTypes.Replace(c.Type))
		if slices.Equal(key, []string{c.Name}) {
			line += " PRIMARY KEY"
		} else if c.NotNull {
			line += " NOT NULL"
		}
		lines = append(lines, line)
	}
	if len(key) > 1 {
		lines = append(lines, "    PRIMARY KEY ("+strings.Join(spellAll(key), ", ")+")")
	}
	return "CREATE TABLE " + table + " (\n" + strings.Join(lines, ",\n") + "\n);\n"
}
