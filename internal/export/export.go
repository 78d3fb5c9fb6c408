// Package export writes the result of a query to a file.
package export

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"nightload/internal/location"
	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

// Job is one export.
type Job struct {
	Step     *project.Step
	Conn     *pg.Conn
	Query    string
	Columns  []source.Column
	Progress func(rows int64)
}

// Write puts the result at a location, whole or not at all, and returns how many rows it has.
func (j Job) Write(ctx context.Context, to location.Location, name string) (rows int64, err error) {
	format, compression := j.Step.FormatOf(name)
	if format == project.Database {
		return j.writeSQLite(ctx, to, name)
	}
	draft, err := location.Scratch()
	if err != nil {
		return 0, err
	}
	defer draft.Close()
	var packed io.WriteCloser = nopCloser{draft}
	switch compression {
	case ".gz":
		packed = gzip.NewWriter(draft)
	case ".zst":
		packed, _ = zstd.NewWriter(draft, zstd.WithEncoderConcurrency(1))
	}
	buffered := bufio.NewWriterSize(packed, 256<<10)
	switch format {
	case project.Parquet:
		rows, err = j.writeParquet(ctx, buffered)
	case project.CSV:
		rows, err = j.Conn.CopyTo(ctx, source.RowCounter{Writer: buffered, Add: j.Progress}, j.csvSQL(name))
	default:
		// JSON has no bare control characters but the line breaks that a json column keeps, so this CSV never quotes.
		rows, err = j.Conn.CopyTo(ctx, source.RowCounter{Writer: buffered, Add: j.Progress}, fmt.Sprintf(
			`COPY (SELECT replace(replace(row_to_json(r.*)::text, E'\n', ' '), E'\r', ' ') FROM (%s`+"\n"+`) r) TO STDOUT (FORMAT csv, QUOTE E'\x01', DELIMITER E'\x02')`, j.Query))
	}
	if err != nil {
		return 0, err
	}
	if err := errors.Join(buffered.Flush(), packed.Close()); err != nil {
		return 0, err
	}
	return rows, put(ctx, to, name, draft)
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

func put(ctx context.Context, to location.Location, name string, f *os.File) error {
	if _, err := f.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return to.Put(ctx, name, f)
}

var (
	neverFormula = regexp.MustCompile(`^(smallint|integer|bigint|numeric|real|double|boolean|date|time|uuid|bytea)`)
	formulaStart = "=+-@\t\r"
)

// csvSQL puts an apostrophe before text that a spreadsheet would run as a formula.
func (j Job) csvSQL(name string) string {
	var items []string
	for _, c := range j.Columns {
		value, title := "r."+sqltext.Ident(c.Name), c.Name
		if !j.Step.Exact && !neverFormula.MatchString(c.Type) {
			value = fmt.Sprintf("CASE WHEN ascii(ltrim(%s::text)) IN (61, 43, 45, 64, 9, 13) THEN '''' || %[1]s::text ELSE %[1]s::text END", value)
		}
		if !j.Step.Exact && strings.ContainsAny(title[:1], formulaStart) {
			title = "'" + title
		}
		items = append(items, value+" AS "+sqltext.Ident(title))
	}
	delimiter := ","
	if strings.Contains(strings.ToLower(name), ".tsv") {
		delimiter = "\t"
	}
	return fmt.Sprintf("COPY (SELECT %s FROM (%s\n) r) TO STDOUT (FORMAT csv, HEADER, DELIMITER %s)", strings.Join(items, ", "), j.Query, sqltext.Literal(cmp.Or(j.Step.Delimiter, delimiter)))
}

// each calls fn with every row's values as text, nil being NULL. exprs, with %s for the column, say how to read each.
func (j Job) each(ctx context.Context, exprs []string, fn func(values [][]byte) error) (rows int64, err error) {
	var items []string
	for i, c := range j.Columns {
		items = append(items, strings.ReplaceAll(exprs[i], "%s", "r."+sqltext.Ident(c.Name)))
	}
	err = j.Conn.Each(ctx, fmt.Sprintf("SELECT %s FROM (%s\n) r", strings.Join(items, ", "), j.Query), func(values [][]byte) error {
		rows++
		j.Progress(1)
		return fn(values)
	})
	return rows, err
}

var numericType = regexp.MustCompile(`^numeric\((\d+),(\d+)\)$`)
