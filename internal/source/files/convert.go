package files

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"nightload/internal/source"
	"nightload/internal/sqltext"
)

type class int

const (
	isOther class = iota // only the server can check it
	isText
	isInteger
	isDecimalNumber
	isFloat
	isBool
	isDate
	isTimestamp
	isInstant
	isClock
	isJSON
	isUUID
	isBytes
)

var (
	classes = map[string]class{"text": isText, "character varying": isText, "character": isText, "bpchar": isText, "citext": isText,
		"smallint": isInteger, "integer": isInteger, "bigint": isInteger, "numeric": isDecimalNumber, "real": isFloat, "double precision": isFloat,
		"boolean": isBool, "date": isDate, "timestamp without time zone": isTimestamp, "timestamp with time zone": isInstant, "time without time zone": isClock,
		"json": isJSON, "jsonb": isJSON, "uuid": isUUID, "bytea": isBytes}
	uuidText    = regexp.MustCompile(`^\{?(?:[0-9A-Fa-f]{4}-?){7}[0-9A-Fa-f]{4}\}?$`)
	nullMarkers = []string{"NULL", "null", "Null", `\N`, "NA", "N/A", "n/a", "#N/A", "None"}
	booleans    = map[string]string{"t": "t", "true": "t", "y": "t", "yes": "t", "on": "t", "1": "t", "f": "f", "false": "f", "n": "f", "no": "f", "off": "f", "0": "f"}
)

func classify(sqlType string) class { return classes[sqltext.SplitType(sqlType).Base] }

func trim(text []byte) []byte {
	if n := len(text); n > 0 && text[0] > ' ' && text[n-1] > ' ' && text[0]|text[n-1] < utf8.RuneSelf {
		return text
	}
	return bytes.TrimSpace(text)
}

// converter checks a field, and adds it to the row.
type converter func(*source.TextWriter, *field) error

func (s *spelling) converter(c source.Column) converter {
	kind, convert := classify(c.Type), s.valueConverter(c)
	return func(w *source.TextWriter, f *field) error {
		null := f.null || s.step.Null != nil && (!f.quoted || kind != isText) && string(f.text) == *s.step.Null
		if !null && kind != isText && kind != isBytes && (kind != isJSON || f.json == nil) {
			// In a column that is not text, these can be nothing but NULL.
			f.text = trim(f.text)
			null = len(f.text) == 0 || kind != isOther && len(f.text) <= 4 && (f.text[0] > '9' || f.text[0] == '#') && slices.Contains(nullMarkers, string(f.text))
		}
		switch {
		case !null:
			return convert(w, f)
		case c.NotNull:
			return errors.New("the value is empty, but the column is NOT NULL")
		}
		w.Null()
		return nil
	}
}

func (s *spelling) valueConverter(c source.Column) converter {
	if element, isArray := strings.CutSuffix(c.Type, "[]"); isArray {
		return s.arrayConverter(source.Column{Name: c.Name, Type: element})
	}
	t := sqltext.SplitType(c.Type)
	switch kind := classify(c.Type); kind {
	case isInteger, isDecimalNumber, isFloat:
		return s.numberConverter(c, kind, t.Size, t.Scale)
	case isDate, isTimestamp, isInstant, isClock:
		return s.timeConverter(kind)
	case isBool:
		return func(w *source.TextWriter, f *field) error {
			return plainIf(w, []byte(booleans[strings.ToLower(string(f.text))]), f, "true or false")
		}
	case isUUID:
		return func(w *source.TextWriter, f *field) error { return plainIf(w, uuidText.Find(f.text), f, "a uuid") }
	case isJSON:
		return func(w *source.TextWriter, f *field) error { return writeJSON(w, f, c.Type == "jsonb") }
	case isBytes:
		return func(w *source.TextWriter, f *field) error {
			if !f.binary && bytes.HasPrefix(f.text, []byte(`\x`)) {
				return w.Text(f.text)
			}
			w.Bytes(f.text)
			return nil
		}
	default:
		return func(w *source.TextWriter, f *field) error {
			if kind == isText && t.Sized && len(f.text) > t.Size && utf8.RuneCount(bytes.TrimRight(f.text, " ")) > t.Size {
				return fmt.Errorf("%.60q is longer than %d characters", f.text, t.Size)
			}
			return w.Text(f.text)
		}
	}
}

func plainIf(w *source.TextWriter, value []byte, f *field, wanted string) error {
	if len(value) == 0 {
		return fmt.Errorf("%.60q is not %s", f.text, wanted)
	}
	w.Plain(value)
	return nil
}

func writeJSON(w *source.TextWriter, f *field, binary bool) error {
	text := f.json
	if text == nil {
		if text = f.text; !isValidJSON(text) {
			return fmt.Errorf("%.60q is not JSON, or is nested more than %d deep", text, maxJSONDepth)
		}
	}
	if nul := []byte(`\u0000`); binary && bytes.Contains(text, nul) {
		pieces := bytes.Split(text, []byte(`\\`))
		for i, piece := range pieces {
			if pieces[i] = bytes.ReplaceAll(piece, nul, nil); len(pieces[i]) < len(piece) && !w.Clean {
				return source.ErrNUL
			} else if len(pieces[i]) < len(piece) {
				w.Cleaned++
			}
		}
		text = bytes.Join(pieces, []byte(`\\`))
	}
	return w.Text(text)
}
