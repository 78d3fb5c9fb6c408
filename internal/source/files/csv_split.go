package files

import (
	"bytes"
	"errors"
	"fmt"
)

// maxFields bounds the columns of a file.
const maxFields = 20_000

const bareQuotesHint = "; if the file does not quote its values, set @quotes = false"

var (
	errOpenQuote  = errors.New("a quote is never closed" + bareQuotesHint)
	errAfterQuote = errors.New("text follows a closing quote; a quote inside a quoted value is written twice, " +
		"or after a backslash with @escapes = true" + bareQuotesHint)
	errManyFields = fmt.Errorf("the row has more than %d fields", maxFields)
)

// dialect is how delimited text is written.
type dialect struct {
	delimiter byte
	quote     byte
	hasQuotes bool
	escapes   bool // a backslash escapes the next character
	padded    bool // a space follows each delimiter
}

// splitter cuts delimited text into rows and fields. encoding/csv would not do: it cannot
// tell "" from an empty field, and it rewrites the line ends inside values.
type splitter struct {
	dialect
	lines *lineReader
	// The last row, valid until the next is read.
	line  int64
	cells []field
	text  []byte // its lines
	end   int    // of the text, before the last line's ending

	unescaped []byte
}

// next reads a row. Its error is a badRow if the row after it can still be found.
func (s *splitter) next() error {
	s.text, s.cells, s.unescaped = s.text[:0], s.cells[:0], s.unescaped[:0]
	err := s.addLine()
	s.line = s.lines.number
	if err != nil {
		return err
	}
	err = s.split()
	switch {
	case !errors.Is(err, errAfterQuote) && !errors.Is(err, errManyFields):
		return err
	case s.lines.number > s.line: // where the next row starts is anyone's guess
		return errOpenQuote
	}
	return badRow{err: err}
}

func (s *splitter) addLine() error {
	line, err := s.lines.line()
	s.end = len(s.text) + len(chomp(line))
	s.text = append(s.text, line...)
	if len(s.text) > maxRow {
		return errLongRow
	}
	return err
}

func (s *splitter) split() (err error) {
	for at := 0; len(s.cells) < maxFields; at++ {
		if s.padded && at > 0 && at < s.end && s.text[at] == ' ' {
			at++
		}
		s.cells = append(s.cells, field{})
		f := &s.cells[len(s.cells)-1]
		switch {
		case s.hasQuotes && at < s.end && s.text[at] == s.quote:
			at, err = s.quoted(f, at+1)
		case s.escapes:
			at, err = s.escaped(f, at)
		default:
			n := bytes.IndexByte(s.text[at:s.end], s.delimiter)
			if n < 0 {
				n = s.end - at
			}
			f.text, f.null = s.text[at:at+n], n == 0
			at += n
		}
		if err != nil || at >= s.end {
			return err
		}
	}
	return errManyFields
}

// quoted reads a value from after its opening quote, and returns the place of the delimiter that follows.
func (s *splitter) quoted(f *field, from int) (int, error) {
	start := len(s.unescaped)
	for at := from; ; {
		i := s.nextSpecial(at)
		if i < 0 {
			at = len(s.text)
			if err := s.addLine(); isEnd(err) {
				return 0, errOpenQuote
			} else if err != nil {
				return 0, err
			}
			continue
		}
		isEscape := s.text[i] != s.quote
		if i+1 < len(s.text) && (isEscape || s.text[i+1] == s.quote) {
			s.unescaped = append(s.unescaped, s.text[from:i]...)
			s.unescaped = append(s.unescaped, s.unescape(i))
			from, at = i+2, i+2
			continue
		}
		if isEscape {
			return 0, errOpenQuote
		}
		f.text, f.quoted = s.text[from:i], true
		if len(s.unescaped) > start {
			s.unescaped = append(s.unescaped, f.text...)
			f.text = s.unescaped[start:]
		}
		return s.delimiterAfter(i)
	}
}

// nextSpecial finds the next quote, or backslash that escapes. It is negative if the lines so far have none.
func (s *splitter) nextSpecial(at int) int {
	rest := s.text[at:]
	i := bytes.IndexByte(rest, s.quote)
	if s.escapes {
		i = bytes.IndexAny(rest, string([]byte{s.quote, '\\'}))
	}
	if i < 0 {
		return i
	}
	return at + i
}

func (s *splitter) delimiterAfter(quote int) (int, error) {
	at := quote + 1
	for at < s.end && s.text[at] == ' ' && s.delimiter != ' ' {
		at++
	}
	if at < s.end && s.text[at] != s.delimiter {
		return 0, errAfterQuote
	}
	return at, nil
}

// escapedBytes are those that MySQL and PostgreSQL write as a backslash and a letter.
var escapedBytes = map[byte]byte{'0': 0, 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v', 'Z': 0x1a}

// unescape is the byte that the two at i stand for.
func (s *splitter) unescape(i int) byte {
	c := s.text[i+1]
	if control, ok := escapedBytes[c]; ok && s.text[i] == '\\' {
		return control
	}
	return c
}

// escaped reads a value without quotes in which backslashes escape, and returns the place of the delimiter that follows.
func (s *splitter) escaped(f *field, from int) (int, error) {
	start := len(s.unescaped)
	at := from
	for ; at < s.end && s.text[at] != s.delimiter; at++ {
		if s.text[at] != '\\' || at+1 == len(s.text) {
			s.unescaped = append(s.unescaped, s.text[at])
			continue
		}
		f.quoted = true
		if at+1 < s.end {
			s.unescaped = append(s.unescaped, s.unescape(at))
			at++
			continue
		}
		// The value goes on in the next line.
		s.unescaped = append(s.unescaped, s.text[at+1:]...)
		at = len(s.text) - 1
		if err := s.addLine(); err != nil && !isEnd(err) {
			return 0, err
		}
	}
	f.text = s.unescaped[start:]
	if at == from || string(s.text[from:at]) == `\N` {
		*f = field{null: true}
	}
	return at, nil
}
