package files

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"nightload/internal/project"
	"nightload/internal/source"
)

// sampleRows is how many rows Sample looks at.
const sampleRows = 50_000

// guesses are the types to try, the narrowest first.
var guesses = []string{"bigint", "numeric", "boolean", "date", "timestamp without time zone", "timestamp with time zone", "uuid", "jsonb", "text", "bytea"}

// guess is the types that a column's values so far allow.
type guess struct {
	types      []string
	converters []converter
	seen       bool
}

// Sample finds a file's columns, and the narrowest type that each one's values fit.
// doubts are the spellings that a setting will have to settle.
func (s *Source) Sample(ctx context.Context, name string) (columns []source.Column, doubts []error, err error) {
	step := &project.Step{Kind: project.Files, Settings: project.Settings{DateOrder: project.Auto, Decimal: project.Auto}}
	in := input{name: name}
	in.format, in.compression = step.FormatOf(name)
	body, err := s.Location.Open(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	defer body.Close()
	var names []string
	file := newSpelling(step, nil)
	r, err := in.open(body, step, &names, file)
	if err != nil {
		return nil, nil, in.fault(0, err)
	}
	defer r.close()
	var all []*guess
	rec, w := record{fields: make([]field, len(names))}, &source.TextWriter{Clean: true}
	for range sampleRows {
		if err := r.next(&rec); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, nil, in.fault(rec.line, err)
		}
		for i, f := range rec.fields {
			if i == len(all) {
				all = append(all, newGuess(*file))
			}
			all[i].narrow(w, f)
		}
	}
	for i, name := range names {
		column := source.Column{Name: name, Type: "text"}
		if i < len(all) && all[i].seen {
			column.Type = all[i].types[0]
		}
		columns = append(columns, column)
	}
	// A second reading, with those types, meets what only the whole file could settle.
	shape := &source.Shape{Step: step, Columns: columns}
	if _, err := s.Extract(ctx, source.Request{Shape: shape, Window: source.Window{Files: []source.File{{Name: name}}}, Limit: sampleRows}, io.Discard); err != nil {
		doubts = append(doubts, err)
	}
	return columns, doubts, nil
}

func newGuess(file spelling) *guess {
	g := &guess{types: slices.Clone(guesses)}
	for _, t := range guesses {
		own := file // a wrong guess must not teach the others
		own.surveyed, own.serials, own.marks = true, false, map[string]*byte{}
		g.converters = append(g.converters, own.converter(source.Column{Type: t}))
	}
	return g
}

func (g *guess) narrow(w *source.TextWriter, f field) {
	text := trim(f.text)
	if f.null || len(text) == 0 {
		return
	}
	g.seen = true
	for i := len(g.types) - 2; i >= 0; i-- {
		value := f
		w.Line = w.Line[:0]
		err := g.converters[i](w, &value)
		_, unsettled := errors.AsType[ambiguity](err)
		if null := string(w.Line) == "\\N\t"; err != nil && !unsettled || !null && !plausible(g.types[i], f, text) {
			g.types, g.converters = slices.Delete(g.types, i, i+1), slices.Delete(g.converters, i, i+1)
		}
	}
}

// plausible rules out types that would take a value but lose something of it.
func plausible(sqlType string, f field, text []byte) bool {
	switch kind := classify(sqlType); kind {
	case isInteger, isDecimalNumber: // 007 and +39 are codes, and so is a JSON string
		code := text[0] == '+' || len(text) > 1 && text[0] == '0' && text[1]-'0' <= 9 || f.json != nil && !f.exact
		return !code && (kind != isInteger || !slices.ContainsFunc(text, func(c byte) bool { return c != '-' && c-'0' > 9 }))
	case isBool:
		return len(text) > 1
	case isTimestamp:
		_, tail, hasClock := bytes.Cut(text, []byte(":"))
		if !hasClock {
			tail = text[max(0, len(text)-6):]
		}
		return len(text) <= 10 || !bytes.ContainsAny(tail, "Z+-CG") // an offset, UTC or GMT
	case isJSON:
		return text[0] == '{' || text[0] == '['
	default:
		return true
	}
}
