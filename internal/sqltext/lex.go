// Package sqltext reads and writes SQL as text. It has a lexer and no parser:
// what needs a grammar is asked of the server.
package sqltext

import (
	"fmt"
	"strings"
)

// Kind is the class of a token.
type Kind int

// The kinds of token. The zero Kind is what lies beyond either end of the text.
const (
	Word Kind = iota + 1 // keyword or unquoted name
	Quoted
	String
	Number
	Param // psql's :name, :'name' or :"name"
	Symbol
	Comment
)

// MaxDepth is the deepest nesting of brackets that Lex accepts.
const MaxDepth = 500

// Token is a piece of SQL and its byte offset.
type Token struct {
	Kind Kind
	Text string
	Pos  int
}

// End is the offset just past the token.
func (t Token) End() int { return t.Pos + len(t.Text) }

// Is reports whether t is one of the given lower-case keywords or symbols.
func (t Token) Is(texts ...string) bool {
	if t.Kind != Word && t.Kind != Symbol {
		return false
	}
	for _, s := range texts {
		if len(s) == len(t.Text) && strings.EqualFold(s, t.Text) {
			return true
		}
	}
	return false
}

// IsName reports whether t could name something.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == Quoted }

// Name is the identifier or parameter name as the server would read it.
func (t Token) Name() string {
	switch t.Kind {
	case Quoted:
		q := t.Text[:1]
		return strings.ReplaceAll(t.Text[1:len(t.Text)-1], q+q, q)
	case Param:
		return strings.Trim(t.Text, `:'"`)
	default:
		// PostgreSQL folds only ASCII letters in UTF-8 databases.
		return strings.Map(func(r rune) rune {
			if 'A' <= r && r <= 'Z' {
				return r + 'a' - 'A'
			}
			return r
		}, t.Text)
	}
}

// Tokens is a run of tokens.
type Tokens []Token

// At is the token at i, or the zero Token outside the run.
func (ts Tokens) At(i int) Token {
	if i < 0 || i >= len(ts) {
		return Token{}
	}
	return ts[i]
}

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

func (t Token) nesting() int {
	switch {
	case t.Is("(", "["):
		return 1
	case t.Is(")", "]"):
		return -1
	}
	return 0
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

// Closing is the index of the bracket that closes the one at i, or len(ts).
func (ts Tokens) Closing(i int) int {
	for depth := 0; i < len(ts); i++ {
		if depth += ts[i].nesting(); depth == 0 {
			break
		}
	}
	return i
}

// Split cuts the run at each sep that is outside all brackets, and drops empty parts.
func (ts Tokens) Split(sep string) []Tokens {
	var parts []Tokens
	depth, start := 0, 0
	for i := 0; i <= len(ts); i++ {
		depth += ts.At(i).nesting()
		if i == len(ts) || depth <= 0 && ts[i].Is(sep) {
			if i > start {
				parts = append(parts, ts[start:i])
			}
			start = i + 1
		}
	}
	return parts
}

// Canonical spells the run so that comments, spacing and keyword case do not show.
func (ts Tokens) Canonical() string {
	var b strings.Builder
	for _, t := range ts {
		if t.Kind == Word {
			b.WriteString(t.Name())
		} else {
			b.WriteString(t.Text)
		}
		b.WriteByte(' ')
	}
	return b.String()
}
