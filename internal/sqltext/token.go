package sqltext

import "strings"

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

func (t Token) nesting() int {
	switch {
	case t.Is("(", "["):
		return 1
	case t.Is(")", "]"):
		return -1
	}
	return 0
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

// NameEnd is the index of the last part of the dotted name that starts at i.
func (ts Tokens) NameEnd(i int) int {
	for ts.At(i+1).Is(".") && ts.At(i+2).IsName() {
		i += 2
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
