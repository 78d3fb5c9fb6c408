package sqltext

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

// Ident quotes a name.
func Ident(name string) string {
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// Literal quotes a string. It reads the same whatever standard_conforming_strings is.
func Literal(s string) string {
	s = "'" + strings.ReplaceAll(s, "'", "''") + "'"
	if strings.Contains(s, `\`) {
		return " E" + strings.ReplaceAll(s, `\`, `\\`)
	}
	return s
}

// Ident quotes a name in the dialect. SQLite would take an unknown name in double quotes for a string.
func (d Dialect) Ident(name string) string {
	if d == Postgres {
		return Ident(name)
	}
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}

// Literal quotes a string in the dialect.
func (d Dialect) Literal(s string) string {
	switch d {
	case MySQL:
		s = strings.ReplaceAll(s, `\`, `\\`)
	case Postgres:
		return Literal(s)
	default:
	}
	return "'" + strings.ReplaceAll(s, "'", "''") + "'"
}

// Each formats every quoted name with format and joins the results with sep.
func Each(names []string, format, sep string) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = fmt.Sprintf(format, Ident(name))
	}
	return strings.Join(parts, sep)
}

// List is a column list; prefix is an alias with its dot, or empty.
func List(prefix string, names []string) string { return Each(names, prefix+"%s", ", ") }

// Name is a table or function. Schema is empty where the SQL gave none.
type Name struct{ Schema, Name string }

// String is the name as messages and step names spell it.
func (n Name) String() string {
	if n.Schema == "" {
		return n.Name
	}
	return n.Schema + "." + n.Name
}

// SQL is the quoted name.
func (n Name) SQL() string {
	if n.Schema == "" {
		return Ident(n.Name)
	}
	return Ident(n.Schema) + "." + Ident(n.Name)
}

// Digest is a short fingerprint of the parts.
func Digest(parts ...string) string {
	h := sha256.New()
	for _, p := range parts {
		_, _ = fmt.Fprintf(h, "%d:%s", len(p), p)
	}
	return hex.EncodeToString(h.Sum(nil)[:12])
}
