package warehouse

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

// CheckInsert has the server check that the file's rows can go in the table.
func (p *Plan) CheckInsert(ctx context.Context, c *pg.Conn) error {
	for _, column := range p.Table.Columns {
		if column.NotNull && !column.Default && !slices.Contains(p.columns, column.Name) && !slices.Contains(p.managed(), column.Name) {
			return p.Step.Errorf("%s.%s is NOT NULL and has no default, but the file does not fill it", p.Table.Name, column.Name)
		}
	}
	rows, err := (&write{Load: Load{Plan: p}}).rowsSQL(ctx, nil)
	if err == nil {
		_, err = c.Explain(ctx, fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE %s", p.Table.Name.SQL(), sqltext.List("", p.columns), rows))
	}
	return pg.Locate(err, p.query, advice)
}

// TryScript checks a script's statements in c's transaction, moving no rows. It
// runs those that define what later ones may use, plans queries, and parses the rest.
func TryScript(ctx context.Context, c *pg.Conn, step *project.Step, params project.Params) error {
	for _, statement := range step.File.Code.Split(";") {
		part, file := *step, *step.File
		part.File, file.Code = &file, statement
		q, err := part.Query(params)
		if err != nil {
			return err
		}
		has := func(words ...string) bool {
			return slices.ContainsFunc(statement[:min(5, len(statement))], func(t sqltext.Token) bool { return t.Is(words...) })
		}
		switch first := statement[0]; {
		case first.Is("select", "with", "insert", "update", "delete", "merge") && (!first.Is("select") || len(statement.Split("into")) == 1):
			_, err = c.Explain(ctx, q.Text)
		case first.Is("select"):
			_, err = c.Describe(ctx, q.Text)
			return pg.Locate(err, q, advice) // what follows may use the table that it would fill
		case first.Is("create") && has("table", "materialized") && len(statement.Split("as")) > 1 && !statement[len(statement)-1].Is("data"):
			err = c.Exec(ctx, q.Text+"\nWITH NO DATA")
		case first.Is("create", "drop", "alter", "set") && !has("index"):
			err = c.Exec(ctx, q.Text)
		default:
			_, err = c.Describe(ctx, q.Text)
		}
		if err != nil {
			return pg.LocateAt(pg.Locate(err, q, advice), step.File, statement[0].Pos)
		}
	}
	return c.Exec(ctx, "RESET ROLE; RESET search_path")
}

// Rehearse goes through the write path for a small delta without a server. It
// returns the statements, and what a delta's size will decide about the indexes.
func (w *Warehouse) Rehearse(ctx context.Context, l Load, empty bool) (statements []string, indexes string, err error) {
	l.Detail, l.Progress = Detail{}, func(int64) {}
	x := w.newWrite(pg.Recorder(&statements), l)
	x.rehearsing = true
	if err := x.compare(ctx, true); err != nil {
		return nil, "", err
	}
	if x.Inserted, x.Removed = 1, 1; x.Identity != nil {
		x.Updated = 1
	}
	if err := x.apply(ctx); err != nil {
		return nil, "", err
	}
	x.WasEmpty = empty
	drop, why, _ := x.indexDecision(ctx, math.MaxInt32)
	switch from := int64(max(bulkRows, dropShare*x.Table.Rows)); {
	case !drop:
		return statements, "kept: " + why, nil
	case x.Step.Indexes == project.Drop:
		return statements, "dropped and rebuilt: " + why, nil
	case empty:
		return statements, fmt.Sprintf("dropped and rebuilt from %d rows, as the table is empty", bulkRows), nil
	default:
		return statements, fmt.Sprintf("kept, unless about %d rows or more are written", from), nil
	}
}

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

// Wanted is what a dwh file needs of its table.
type Wanted struct {
	Columns    []source.Column
	Key, Index []string // for a new table: its primary key, or else what to index
	// Have is nil if there is no table. Unfilled are its columns that neither the file nor a default fills.
	Have     []source.Column
	Unfilled []string
}

// Want compares what a dwh file gives with its table.
func Want(ctx context.Context, c *pg.Conn, step *project.Step, params project.Params, staged []*source.Shape) (w Wanted, err error) {
	if _, w.Columns, err = ResultColumns(ctx, c, step, params); err != nil {
		return w, err
	}
	p := &Plan{Step: step, Mode: step.Mode, staged: staged}
	if _, p.fields, err = Describe(ctx, c, step, params); err != nil {
		return w, err
	}
	table, err := LoadTable(ctx, c, step.Table)
	if err != nil {
		return w, err
	}
	for _, name := range p.managed() {
		if table == nil || table.Column(name) == nil {
			w.Columns = append(w.Columns, source.Column{Name: name, Type: "timestamp with time zone"})
		}
	}
	if table != nil {
		for _, column := range table.Columns {
			w.Have = append(w.Have, source.Column{Name: column.Name, Type: column.Type})
			if !column.Default && !slices.Contains(fieldNames(p.fields), column.Name) && !slices.Contains(p.managed(), column.Name) {
				w.Unfilled = append(w.Unfilled, column.Name)
			}
		}
		return w, nil
	}
	if err := p.findOrigins(ctx, c); err != nil {
		return w, err
	}
	for _, shape := range staged { // the first source key that the file passes through
		for _, unique := range slices.Concat(shape.Uniques, shape.Declared) {
			key := slices.DeleteFunc(fieldNames(p.fields), func(name string) bool {
				return p.origins[name].table != shape.Step.Table || !slices.Contains(unique, p.origins[name].column)
			})
			if len(key) == len(unique) && w.Key == nil {
				w.Key = key
			}
		}
	}
	if len(step.Key) > 0 && !strings.EqualFold(strings.Join(step.Key, ","), strings.Join(w.Key, ",")) {
		if w.Key, w.Index = nil, step.Key; step.Mode == project.History {
			w.Key, w.Index = step.Key, nil
		}
	}
	if step.Mode == project.History && w.Key != nil {
		w.Key = append(slices.Clone(w.Key), validFrom)
	}
	return w, nil
}
