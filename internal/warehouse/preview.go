package warehouse

import (
	"context"
	"fmt"
	"io"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

// Sample reads a step's first rows into a temporary table, and returns its name.
func Sample(ctx context.Context, c *pg.Conn, shape *source.Shape, read Reader, limit int64) (string, error) {
	table := "pg_temp." + sqltext.Ident(sqltext.Digest(shape.Step.Name))
	if err := c.Exec(ctx, fmt.Sprintf("CREATE TEMP TABLE %s (%s)", table, Definitions(shape.Columns))); err != nil {
		return "", err
	}
	for _, part := range (source.Request{Shape: shape}).Parts() {
		if part.Limit = limit; limit == 0 {
			break
		}
		rows, err := c.CopyFrom(ctx, fmt.Sprintf("COPY %s FROM STDIN (%s)", table, shape.Format), func(ctx context.Context, w io.Writer) (int64, error) {
			out, err := read(ctx, part, w)
			return out.Rows, err
		})
		if limit -= rows; err != nil {
			return "", err
		}
	}
	return table, nil
}

// Preview gives the first rows of a step's query as text, read in place of some tables.
func Preview(ctx context.Context, c *pg.Conn, step *project.Step, params project.Params, instead map[sqltext.Name]string, limit int64) (columns []string, rows [][]*string, err error) {
	q := sqltext.Query{Text: "TABLE " + instead[step.Table], File: step.File}
	if step.Layer != project.Staging {
		if q, err = step.Query(params, substitutions(step, instead)...); err != nil {
			return nil, nil, err
		}
	}
	fields, err := c.Describe(ctx, q.Text)
	if err == nil {
		err = c.Exec(ctx, "SET LOCAL transaction_read_only = on")
	}
	if err == nil {
		err = c.Each(ctx, fmt.Sprintf("SELECT * FROM (%s\n) r LIMIT %d", q.Text, limit), func(values [][]byte) error {
			row := make([]*string, len(values))
			for i, value := range values {
				if value != nil {
					row[i] = new(string(value))
				}
			}
			rows = append(rows, row)
			return nil
		})
	}
	return fieldNames(fields), rows, pg.Locate(err, q, advice)
}
