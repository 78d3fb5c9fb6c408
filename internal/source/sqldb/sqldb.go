// Package sqldb reads MySQL, MariaDB and SQLite. A source's extracts take
// turns on one session, in one read-only transaction, so that they agree.
package sqldb

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

// engine is what differs between the databases.
type engine interface {
	dialect() source.Dialect
	identity() string
	open() (*sql.DB, error)
	// begin readies a new session and starts its snapshot.
	begin(ctx context.Context, c *sql.Conn) error
	// column maps a result column to its staging column. rows is the step's query.
	column(ctx context.Context, c *sql.Conn, step *project.Step, t *sql.ColumnType, rows string) (source.Column, error)
	// uniques lists a table's unique keys that have no NULLs, the primary key first. size is its estimated rows, and has no row for a view.
	uniques(ctx context.Context, c *sql.Conn, table sqltext.Name) (keys, size [][]string, err error)
	ceiling(ctx context.Context, db *sql.DB, c *sql.Conn, req source.Request) (*big.Rat, error)
	// encoder returns the function that adds a column's values other than NULL. It counts in notes.
	encoder(column source.Column, notes map[string]int64) func(*source.TextWriter, driver.Value) error
	// abort stops the session's query on the server.
	abort(db *sql.DB)
	// explain places an error in its file, and marks one that is passing.
	explain(err error, q sqltext.Query) error
	facts(ctx context.Context, c *sql.Conn, table sqltext.Name) (map[string]source.Facts, error)
	tables(ctx context.Context, c *sql.Conn) ([]sqltext.Name, error)
}

// Source is a database read through database/sql.
type Source struct {
	engine
	turn chan struct{}
	db   *sql.DB
	conn *sql.Conn
}

func newSource(e engine) *Source { return &Source{engine: e, turn: make(chan struct{}, 1)} }

// do runs fn on the session. After an error the next call has a new one.
func (s *Source) do(ctx context.Context, fn func(*sql.Conn) error) (err error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.db == nil {
		if s.db, err = s.open(); err != nil {
			return err
		}
		s.db.SetMaxIdleConns(0)
	}
	if s.conn == nil {
		if s.conn, err = s.db.Conn(ctx); err != nil {
			return err
		}
		err = s.begin(ctx, s.conn)
	}
	if err == nil {
		err = fn(s.conn)
	}
	if err != nil {
		s.abort(s.db)
		s.drop()
	}
	return err
}

func (s *Source) drop() {
	if s.conn != nil {
		_ = s.conn.Close()
		s.conn = nil
	}
}

// Release implements source.Source.
func (s *Source) Release() {
	s.turn <- struct{}{}
	s.drop()
	<-s.turn
}

// Close implements source.Source.
func (s *Source) Close() {
	if s.Release(); s.db != nil {
		_ = s.db.Close()
	}
}

// Describe implements source.Source.
func (s *Source) Describe(ctx context.Context, shape *source.Shape) error {
	step := shape.Step
	q, err := source.Unbounded(step, shape.Params)
	if err != nil {
		return err
	}
	shape.Format, shape.Identity = source.TextFormat, s.identity()
	return s.explain(s.do(ctx, func(c *sql.Conn) error {
		rows, err := c.QueryContext(ctx, "SELECT * FROM ("+q.Text+"\n) s LIMIT 0")
		if err != nil {
			return err
		}
		types, err := rows.ColumnTypes()
		if err := errors.Join(err, rows.Close()); err != nil {
			return err
		}
		for _, t := range types {
			column, err := s.column(ctx, c, step, t, q.Text)
			if err != nil {
				return err
			}
			shape.Columns = append(shape.Columns, column)
		}
		if err := errors.Join(source.CheckNames(step, shape.Names()), shape.SetCursor()); err != nil {
			return placed{err}
		}
		return s.describeKeys(ctx, c, shape)
	}), q)
}

// placed is an error that already names its file.
type placed struct{ error }

// describeKeys finds the table's keys among the columns. The drivers do not say where a column comes from, so the text must.
func (s *Source) describeKeys(ctx context.Context, c *sql.Conn, shape *source.Shape) error {
	table, passed, ok := sqltext.Passthrough(shape.Step.File.Code)
	if !ok {
		return nil
	}
	keys, size, err := s.uniques(ctx, c, table)
	if shape.Exhaustive = len(size) == 1; shape.Exhaustive {
		shape.Rows, _ = strconv.ParseFloat(size[0][0], 64)
	}
	for _, key := range keys {
		var names []string
		for _, column := range key {
			if i := slices.IndexFunc(shape.Columns, func(c source.Column) bool {
				from, renamed := passed[strings.ToLower(c.Name)]
				return strings.EqualFold(from, column) || !renamed && passed["*"] != "" && strings.EqualFold(c.Name, column)
			}); i >= 0 {
				names = append(names, shape.Columns[i].Name)
			}
		}
		if len(names) == len(key) {
			shape.Uniques = append(shape.Uniques, names)
		}
	}
	return err
}

// Extract implements source.Source.
func (s *Source) Extract(ctx context.Context, req source.Request, w io.Writer) (source.Outcome, error) {
	out := source.Outcome{Notes: map[string]int64{}}
	statement, q, err := s.dialect().Select(req)
	if err != nil {
		return out, err
	}
	text := &source.TextWriter{W: w, Clean: req.Shape.Step.Clean}
	err = s.do(ctx, func(c *sql.Conn) (err error) {
		if req.SetsWatermark() {
			if out.Ceiling, err = s.ceiling(ctx, s.db, c, req); err != nil {
				return err
			}
		}
		return c.Raw(func(raw any) error { // below database/sql, which would copy and convert every value
			reading, stop := context.WithCancel(ctx)
			defer stop()
			rows, err := raw.(driver.QueryerContext).QueryContext(reading, statement, nil)
			if err != nil {
				return err
			}
			defer rows.Close()
			if err = s.copyRows(ctx, rows, req, text, out.Notes); err != nil {
				s.abort(s.db) // or closing the rows would read the rest
			}
			return err
		})
	})
	if out.Rows = text.Rows; text.Cleaned > 0 {
		out.Notes["values_cleaned"] = text.Cleaned
	}
	return out, s.explain(err, q)
}

func (s *Source) copyRows(ctx context.Context, rows driver.Rows, req source.Request, w *source.TextWriter, notes map[string]int64) error {
	columns := req.Columns()
	values := make([]driver.Value, len(columns))
	var encoders []func(*source.TextWriter, driver.Value) error
	for _, c := range columns {
		encoders = append(encoders, s.encoder(c, notes))
	}
	for w.Rows%1024 != 0 || ctx.Err() == nil {
		if err := rows.Next(values); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for i, value := range values {
			if value == nil {
				w.Null()
			} else if err := encoders[i](w, value); err != nil {
				return fmt.Errorf("column %s of the row (%s): %w", columns[i].Name, spell(columns, values), err)
			}
		}
		if err := w.End(); err != nil {
			return placed{err}
		}
	}
	return ctx.Err()
}

// spell names a row by its first few values.
func spell(columns []source.Column, values []driver.Value) string {
	var parts []string
	for i, value := range values[:min(3, len(values))] {
		format := "%s = %v"
		switch value.(type) {
		case []byte, string:
			format = "%s = %.40q"
		}
		parts = append(parts, fmt.Sprintf(format, columns[i].Name, value))
	}
	return strings.Join(parts, ", ")
}

// writeText adds text from a database, which with Clean loses what is not UTF-8.
func writeText(w *source.TextWriter, value []byte) error {
	err := w.Text(value)
	if errors.Is(err, source.ErrNotUTF8) && w.Clean {
		w.Cleaned++
		return w.Text(bytes.ToValidUTF8(value, nil))
	} else if errors.Is(err, source.ErrNotUTF8) {
		return fmt.Errorf("%w (@clean = true takes those bytes out)", err)
	}
	return err
}

// texts runs a query and returns its rows as text, NULL being empty.
func texts(ctx context.Context, c *sql.Conn, query string, args ...any) ([][]string, error) {
	rows, err := c.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, _ := rows.Columns()
	var all [][]string
	for rows.Next() {
		values, targets := make([]sql.NullString, len(names)), make([]any, len(names))
		for i := range values {
			targets[i] = &values[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		row := make([]string, len(names))
		for i, v := range values {
			row[i] = v.String
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// grouped collects rows of (key, column, nullable) into the keys without a nullable column.
func grouped(rows [][]string) (keys [][]string) {
	for len(rows) > 0 {
		n := 1
		for n < len(rows) && rows[n][0] == rows[0][0] {
			n++
		}
		var key []string
		for _, row := range rows[:n] {
			if row[1] != "" && row[2] == "0" {
				key = append(key, row[1])
			}
		}
		if rows = rows[n:]; len(key) == n {
			keys = append(keys, key)
		}
	}
	return keys
}

// greatest is the greatest value of a numeric cursor, or nil.
func greatest(ctx context.Context, c *sql.Conn, d source.Dialect, shape *source.Shape) (*big.Rat, error) {
	q, err := d.Query(shape, source.Window{})
	if err != nil {
		return nil, err
	}
	rows, err := texts(ctx, c, fmt.Sprintf("SELECT max(s.%s) FROM (%s\n) s", d.Ident(shape.Cursor.Column), q.Text))
	if err != nil {
		return nil, err
	}
	value, _ := new(big.Rat).SetString(rows[0][0])
	return value, nil
}

// Statement implements source.Database.
func (s *Source) Statement(req source.Request) (string, error) {
	statement, _, err := s.dialect().Select(req)
	return statement, err
}

// Facts implements source.Database.
func (s *Source) Facts(ctx context.Context, table sqltext.Name) (facts map[string]source.Facts, err error) {
	err = s.do(ctx, func(c *sql.Conn) error {
		facts, err = s.facts(ctx, c, table)
		return err
	})
	return facts, err
}

// Tables implements source.Database.
func (s *Source) Tables(ctx context.Context) (tables []sqltext.Name, err error) {
	err = s.do(ctx, func(c *sql.Conn) error {
		tables, err = s.tables(ctx, c)
		return err
	})
	return tables, err
}

func names(rows [][]string, err error) (tables []sqltext.Name, _ error) {
	for _, row := range rows {
		tables = append(tables, sqltext.Name{Name: row[0]})
	}
	return tables, err
}
