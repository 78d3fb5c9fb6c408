package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"

	"nightload/internal/project"
	"nightload/internal/source"
)

// load writes the requested columns of every row.
func (in input) load(ctx context.Context, req source.Request, w io.Writer) (out source.Outcome, err error) {
	step := req.Shape.Step
	columns := slices.DeleteFunc(slices.Clone(req.Shape.Columns), func(c source.Column) bool { return c.Name == source.FileColumn })
	wanted := (&source.Shape{Columns: columns}).Names()
	if len(wanted) == 0 {
		return out, step.Errorf("declare at least one column besides %s", source.FileColumn)
	}
	spelling := newSpelling(step, columns)
	spelling.survey = func(settled func() bool) error { return in.survey(ctx, step, wanted, spelling, settled) }
	r, err := in.open(in.body, step, &wanted, spelling)
	if err != nil {
		return out, in.fault(0, err)
	}
	defer r.close()

	text := &source.TextWriter{W: w, Clean: step.Clean}
	var places []int // of each column's field, or -1 for the file's name
	var converters []converter
	output := req.Columns()
	for _, c := range output {
		places, converters = append(places, slices.Index(wanted, c.Name)), append(converters, spelling.converter(c))
	}
	lines := &lineIndex{}
	out.Notes, out.Place = map[string]int64{}, func(row int64) string { return fmt.Sprint(in.name, ":", lines.of(row)) }
	rec, name := record{fields: make([]field, len(wanted))}, field{text: []byte(in.name), quoted: true}
	for n := 0; n%4096 != 0 || ctx.Err() == nil; n++ {
		err := io.EOF
		if req.Limit == 0 || text.Rows < req.Limit {
			err = r.next(&rec)
		}
		for i := 0; err == nil && i < len(output); i++ {
			f := &name
			if places[i] >= 0 {
				f = &rec.fields[places[i]]
			}
			if fault := converters[i](text, f); fault != nil {
				err = badRow{output[i].Name, fault}
			}
		}
		if err == nil {
			lines.add(text.Rows+1, rec.line)
			if err := text.End(); err != nil {
				return out, err
			}
			continue
		}
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a lost connection
			if out.Rows = text.Rows; text.Cleaned > 0 {
				out.Notes["values_cleaned"] = text.Cleaned
			}
			if objects, ok := r.(closing).reader.(*jsonReader); ok {
				for _, name := range objects.absent() {
					out.Notes["files_without_key_"+name]++
				}
			}
			return out, nil
		}
		bad, ok := errors.AsType[badRow](err)
		if _, unsettled := errors.AsType[ambiguity](bad.err); !ok || unsettled || errors.Is(bad.err, source.ErrNotUTF8) || step.MaxRejects == 0 {
			return out, in.fault(rec.line, err)
		}
		if req.Rejected+len(out.Rejects) == step.MaxRejects {
			return out, fmt.Errorf("%w\n  That is more bad rows than @max_rejects = %d allows", in.fault(rec.line, err), step.MaxRejects)
		}
		out.Rejects = append(out.Rejects, source.Reject{File: in.name, Line: rec.line, Column: bad.column, Error: bad.err.Error(), Text: rec.text()})
		out.Notes["rows_rejected"]++
		text.Line = text.Line[:0]
	}
	return out, ctx.Err()
}

func (in input) fault(line int64, err error) error {
	if bad, _ := errors.AsType[badRow](err); errors.Is(cmp.Or(bad.err, err), source.ErrNotUTF8) {
		err = fmt.Errorf(`%w: say what it is, as in -- @encoding = "windows-1252"`, err)
	} else if errors.Is(err, io.ErrUnexpectedEOF) && (in.compression != "" || in.format == project.JSON) {
		err = errors.New("the file is cut short")
	}
	if line == 0 {
		return fmt.Errorf("%s: %w", in.name, err)
	}
	return fmt.Errorf("%s:%d: %w", in.name, line, err)
}

// survey reads the file a second time, from its start, until its spelling is settled.
func (in input) survey(ctx context.Context, step *project.Step, wanted []string, s *spelling, settled func() bool) error {
	body, err := in.again()
	if err != nil {
		return err
	}
	defer body.Close()
	r, err := in.open(body, step, &wanted, s)
	if err != nil {
		return err
	}
	defer r.close()
	for rec := (record{fields: make([]field, len(wanted))}); !settled() && ctx.Err() == nil; {
		if err := r.next(&rec); err == nil {
			s.learn(rec.fields)
		} else if _, bad := errors.AsType[badRow](err); !bad {
			break // the first reading reports it
		}
	}
	return ctx.Err()
}

// lineIndex finds the line of a row that the server refuses. It notes only where lines stop following rows.
type lineIndex struct{ rows, offsets []int64 }

func (x *lineIndex) add(row, line int64) {
	if n := len(x.rows); n == 0 || x.offsets[n-1] != line-row {
		if n == 1<<20 { // the server is never this far behind
			x.rows, x.offsets = slices.Delete(x.rows, 0, n/2), slices.Delete(x.offsets, 0, n/2)
		}
		x.rows, x.offsets = append(x.rows, row), append(x.offsets, line-row)
	}
}

func (x *lineIndex) of(row int64) int64 {
	return row + x.offsets[max(0, sort.Search(len(x.rows), func(i int) bool { return x.rows[i] > row })-1)]
}
