package files

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"nightload/internal/project"
)

// maxJSONDepth bounds the nesting of a value, well within what PostgreSQL can parse.
const maxJSONDepth = 500

// jsonReader reads objects: one to a line, or as the elements of an array, or one after another.
type jsonReader struct {
	*lineReader
	wanted *[]string
	places map[string]int // of each key seen among the wanted columns, or -1
	grow   bool           // keys become columns as they are seen

	decoder *json.Decoder // nil for one object to a line
	counted *countingReader
	inArray bool
	raw     json.RawMessage
}

// countingReader gives a decoder no more than a row's worth, and knows the line of an offset.
type countingReader struct {
	io.Reader
	pending []byte // read, and not yet counted
	offset  int64
	lines   int64
}

func (c *countingReader) Read(b []byte) (int, error) {
	if len(c.pending) > maxRow+64<<10 {
		return 0, errLongRow
	}
	n, err := c.Reader.Read(b[:min(len(b), 64<<10)])
	c.pending = append(c.pending, b[:n]...)
	return n, err
}

func (c *countingReader) lineAt(offset int64) int64 {
	n := min(max(0, offset-c.offset), int64(len(c.pending)))
	c.lines += int64(bytes.Count(c.pending[:n], []byte("\n")))
	c.pending, c.offset = c.pending[n:], c.offset+n
	return c.lines + 1
}

func openJSON(text *lineReader, format string, wanted *[]string) (reader, error) {
	r := &jsonReader{lineReader: text, wanted: wanted, places: map[string]int{}, grow: len(*wanted) == 0}
	start, err := text.Peek(4096)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	start = bytes.TrimSpace(start)
	first, _, _ := bytes.Cut(start, []byte("\n"))
	if r.inArray = bytes.HasPrefix(start, []byte("[")); r.inArray || format == project.JSON || string(bytes.TrimSpace(first)) == "{" {
		r.counted = &countingReader{Reader: text}
		r.decoder = json.NewDecoder(r.counted)
	}
	if r.inArray {
		_, err = r.decoder.Token()
		return r, err
	}
	return r, nil
}

// object reads the next object's text.
func (r *jsonReader) object(rec *record) error {
	if r.decoder == nil {
		for {
			line, err := r.line()
			if rec.line, rec.raw = r.number, bytes.TrimSpace(chomp(line)); err != nil || len(rec.raw) > 0 {
				return err
			}
		}
	}
	if r.inArray && !r.decoder.More() {
		if _, err := r.decoder.Token(); err != nil {
			return io.ErrUnexpectedEOF
		}
		r.inArray = false
	}
	err := r.decoder.Decode(&r.raw)
	if err != nil {
		r.raw = nil
	}
	rec.line, rec.raw = r.counted.lineAt(r.decoder.InputOffset()-int64(len(r.raw))), r.raw
	return err
}

func (r *jsonReader) next(rec *record) error {
	if err := r.object(rec); err != nil {
		return err
	}
	if len(rec.raw) > maxJSONDepth && depth(rec.raw) > maxJSONDepth {
		return badRow{err: fmt.Errorf("the row is nested more than %d deep", maxJSONDepth)}
	}
	if r.decoder == nil && !gjson.ValidBytes(rec.raw) {
		return badRow{err: fmt.Errorf("the line is not JSON: %w", json.Unmarshal(rec.raw, new(any)))}
	}
	if rec.raw[0] != '{' {
		return badRow{err: fmt.Errorf("a row must be a JSON object, not %.40s", rec.raw)}
	}
	for i := range rec.fields {
		rec.fields[i] = field{null: true}
	}
	found, keys := false, 0
	var fault error
	gjson.ParseBytes(rec.raw).ForEach(func(key, value gjson.Result) bool {
		keys++
		if i := r.place(key.Str, rec); i >= 0 {
			f := jsonField(rec.raw[value.Index:value.Index+len(value.Raw)], value)
			f.named = key.Str == (*r.wanted)[i]
			if earlier := rec.fields[i]; earlier.json != nil && earlier.named == f.named {
				fault = badRow{(*r.wanted)[i], fmt.Errorf("the object has two keys for it, one being %q: declare the one that you mean as it is spelt", key.Str)}
			} else if !earlier.named {
				rec.fields[i], found = f, true
			}
		}
		return true
	})
	if !found && keys > 0 {
		return badRow{err: fmt.Errorf("the object has none of the declared columns (%s): %.80s", strings.Join(*r.wanted, ", "), rec.raw)}
	}
	return fault
}

// jsonField is a value whose JSON is raw.
func jsonField(raw []byte, value gjson.Result) field {
	f := field{text: raw, json: raw, quoted: true, null: value.Type == gjson.Null, exact: value.Type == gjson.Number}
	if value.Type == gjson.String {
		if f.text = raw[1 : len(raw)-1]; bytes.IndexByte(raw, '\\') >= 0 {
			f.text = []byte(value.Str)
		}
	}
	return f
}

func (r *jsonReader) place(key string, rec *record) int {
	i, seen := r.places[key]
	if seen {
		return i
	}
	if i = slices.Index(*r.wanted, key); i < 0 && fold(key) != "" {
		i = slices.IndexFunc(*r.wanted, func(name string) bool { return fold(name) == fold(key) })
	}
	if i < 0 && r.grow && len(*r.wanted) < 1000 {
		i, *r.wanted, rec.fields = len(*r.wanted), append(*r.wanted, strings.Clone(key)), append(rec.fields, field{null: true})
	}
	if len(r.places) < maxFields {
		r.places[strings.Clone(key)] = i
	}
	return i
}

// absent lists the wanted columns that no object had.
func (r *jsonReader) absent() []string {
	seen := slices.Collect(maps.Values(r.places))
	var names []string
	for i, name := range *r.wanted {
		if len(seen) > 0 && !slices.Contains(seen, i) {
			names = append(names, name)
		}
	}
	return names
}

func isValidJSON(text []byte) bool { return depth(text) <= maxJSONDepth && gjson.ValidBytes(text) }

func depth(text []byte) (deepest int) {
	level, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case !inString && (c == '[' || c == '{'):
			level++
			deepest = max(deepest, level)
		case !inString && (c == ']' || c == '}'):
			level--
		}
	}
	return deepest
}

func (r *jsonReader) close() {}
