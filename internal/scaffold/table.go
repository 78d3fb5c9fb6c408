// Package scaffold writes a project's files as a careful person would.
package scaffold

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"nightload/internal/source"
)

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

// Migration is a migration being written.
type Migration struct {
	Up, Down []string
	// Remarks are changes that could lose data. They are only ever comments.
	Remarks []string
}

const createSchema = "CREATE SCHEMA IF NOT EXISTS dwh;\n"

// Create adds a dwh table, and returns the statements that make it.
func (m *Migration) Create(name string, columns []source.Column, key, index []string) string {
	table := "dwh." + spell(name)
	sql := createTable(table, columns, key)
	if len(index) > 0 {
		sql += fmt.Sprintf("CREATE INDEX ON %s (%s);\n", table, strings.Join(spellAll(index), ", "))
	}
	if !slices.Contains(m.Up, createSchema) {
		m.Up = slices.Insert(m.Up, 0, createSchema)
	}
	m.Up, m.Down = append(m.Up, sql), append(m.Down, "DROP TABLE "+table+";\n")
	return createSchema + sql
}

// Sections gives the text of the Up and Down sections.
func (m *Migration) Sections() (up, down string) {
	undo := slices.Clone(m.Down)
	slices.Reverse(undo)
	if up = strings.Join(m.Up, "\n"); len(m.Remarks) > 0 {
		up += "\n-- These could lose data, so they are left for you to decide:\n-- " + strings.ReplaceAll(strings.Join(m.Remarks, "\n"), "\n", "\n-- ") + "\n"
	}
	return up, strings.Join(undo, "")
}
