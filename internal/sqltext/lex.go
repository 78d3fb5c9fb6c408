// Package sqltext reads and writes SQL as text. It has a lexer for three dialects, quoting,
// and edits that keep a file's positions. What needs a grammar is in package syntax.
package sqltext

import (
	"fmt"
	"strings"
)

// MaxDepth is the deepest nesting of brackets that Lex accepts.
const MaxDepth = 500

// SyntaxError is a fault at a byte offset.
type SyntaxError struct {
	Pos int
	Msg string
}

func (e *SyntaxError) Error() string { return e.Msg }

// Dialect is how a database quotes and comments.
type Dialect int

// The dialects.
const (
	Postgres Dialect = iota
	MySQL
	SQLite
)

// Lex splits PostgreSQL text into its code and its comments.
func Lex(text string) (code, comments Tokens, err error) { return Postgres.Lex(text) }

// Lex splits text into its code and its comments.
func (d Dialect) Lex(text string) (code, comments Tokens, err error) {
	depth := 0
	for i := 0; i < len(text); {
		if strings.IndexByte(" \t\n\r\f\v", text[i]) >= 0 {
			i++
			continue
		}
		kind, n := d.scan(text[i:])
		if n < 0 {
			what := map[Kind]string{String: "string", Quoted: "quoted name", Comment: "comment"}[kind]
			return nil, nil, &SyntaxError{i, "this " + what + " is never closed"}
		}
		t := Token{kind, text[i : i+n], i}
		i += n
		if kind == Comment {
			comments = append(comments, t)
			continue
		}
		if depth += t.nesting(); depth > MaxDepth {
			return nil, nil, &SyntaxError{t.Pos, fmt.Sprintf("brackets are nested more than %d deep", MaxDepth)}
		}
		depth = max(depth, 0)
		code = append(code, t)
	}
	return code, comments, nil
}

// scan measures the token that starts s; the length is negative if it never ends.
func (d Dialect) scan(s string) (Kind, int) {
	c := s[0]
	switch {
	case d == MySQL && (c == '\'' || c == '"'):
		return String, quoted(s, 0, true)
	case d != Postgres && c == '`':
		return Quoted, quoted(s, 0, false)
	case strings.HasPrefix(s, "--"), d == MySQL && c == '#':
		return Comment, span(s, 0, func(c byte) bool { return c != '\n' && c != '\r' })
	case strings.HasPrefix(s, "/*"):
		return Comment, blockComment(s, d == Postgres)
	case c == '\'':
		return String, quoted(s, 0, false)
	case d == Postgres && (c == 'e' || c == 'E') && strings.HasPrefix(s[1:], "'"):
		return String, quoted(s, 1, true)
	case c == '"':
		return Quoted, quoted(s, 0, false)
	case d == Postgres && c == '$':
		return dollar(s)
	case strings.HasPrefix(s, "::"):
		return Symbol, 2
	case c == ':':
		return param(s)
	case isDigit(c):
		return Number, span(s, 0, func(c byte) bool { return isNamePart(c) || c == '.' })
	case isNamePart(c):
		return Word, span(s, 0, func(c byte) bool { return isNamePart(c) || c == '$' })
	}
	return Symbol, 1
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isNamePart(c byte) bool {
	return c == '_' || c >= 0x80 || isDigit(c) || ('a' <= c|0x20 && c|0x20 <= 'z')
}

func span(s string, i int, ok func(byte) bool) int {
	for i < len(s) && ok(s[i]) {
		i++
	}
	return i
}

func quoted(s string, open int, backslash bool) int {
	for i := open + 1; i < len(s); i++ {
		switch {
		case backslash && s[i] == '\\':
			i++
		case s[i] == s[open] && i+1 < len(s) && s[i+1] == s[open]:
			i++
		case s[i] == s[open]:
			return i + 1
		}
	}
	return -1
}

func blockComment(s string, nests bool) int {
	depth := 0
	for i := 0; i+1 < len(s); i++ {
		switch s[i : i+2] {
		case "/*":
			depth++
			i++
		case "*/":
			i++
			if depth--; depth == 0 || !nests {
				return i + 1
			}
		}
	}
	return -1
}

func dollar(s string) (Kind, int) {
	n := span(s, 1, isNamePart)
	if n == len(s) || s[n] != '$' || isDigit(s[1]) {
		return Symbol, 1
	}
	tag := s[:n+1]
	end := strings.Index(s[len(tag):], tag)
	if end < 0 {
		return String, -1
	}
	return String, end + 2*len(tag)
}

func param(s string) (Kind, int) {
	if len(s) > 2 && (s[1] == '\'' || s[1] == '"') {
		if n := span(s, 2, isNamePart); n > 2 && n < len(s) && s[n] == s[1] {
			return Param, n + 1
		}
	}
	if n := span(s, 1, isNamePart); n > 1 && !isDigit(s[1]) {
		return Param, n
	}
	return Symbol, 1
}
