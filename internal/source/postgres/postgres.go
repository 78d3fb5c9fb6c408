// Package postgres reads PostgreSQL sources, COPY to COPY, without decoding a row.
package postgres

import (
	"context"
	"io"
	"math/big"
	"sync"
	"time"

	"nightload/internal/pg"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

// application marks the loader's sessions, which only read, so that no run waits for them.
const application = "nightload source"

// Source is a PostgreSQL database.
type Source struct {
	pool *pg.Pool
	wait time.Duration

	mu   sync.Mutex
	view *snapshot
}

// New makes a Source; it connects on first use.
func New(url string, o source.Options) (*Source, error) {
	pool, err := pg.NewPool(url, pg.Options{Application: application, Size: o.Parallel + 1, ReadOnly: true, LockTimeout: o.LockTimeout})
	return &Source{pool: pool, wait: o.Wait}, err
}

var dialect = source.Dialect{
	Compare: func(column, op string, c *source.Cursor, value *big.Rat) string {
		if c.IsTime() {
			return column + " " + op + " " + sqltext.Literal(c.Format(value))
		}
		return column + " " + op + " " + c.Format(value)
	},
	Extremes: func(c *source.Cursor) (string, string) {
		if c.IsTime() {
			return "-infinity", "infinity"
		}
		return c.Extremes()
	},
}

var advice = map[string]string{
	pg.UndefinedColumn:  "If the source renamed the column, write new_name AS old_name. If it dropped it, take it out of this file and the dwh files, or put NULL in its place.",
	pg.NoPrivilege:      "Grant the source's role USAGE on the schema and SELECT on the table.",
	pg.LockNotAvailable: "Another session held a lock at the source for longer than lock_timeout.",
}

func (s *Source) do(ctx context.Context, fn func(*pg.Conn) error) error {
	err := s.pool.Do(ctx, fn)
	if pg.Transient(err) {
		s.pool.Reset()
	}
	return err
}

// Release implements source.Source.
func (s *Source) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.view != nil {
		s.view.holder.Release()
		s.view = nil
	}
}

// Close implements source.Source.
func (s *Source) Close() {
	s.Release()
	s.pool.Close()
}

// Extract implements source.Source. All extracts see the same snapshot.
func (s *Source) Extract(ctx context.Context, req source.Request, w io.Writer) (source.Outcome, error) {
	var out source.Outcome
	sql, q, err := dialect.Select(req)
	if err != nil {
		return out, err
	}
	view, err := s.snapshot(ctx)
	if err != nil {
		return out, err
	}
	out.Open, out.Ended = view.open, view.ended
	err = s.do(ctx, func(c *pg.Conn) (err error) {
		if req.SetsWatermark() {
			if out.Ceiling, err = view.ceiling(ctx, c, req.Shape); err != nil {
				return err
			}
		}
		settings := inSnapshot(view.settled)
		if req.Window.To != nil && req.Shape.Exhaustive && len(req.CompleteBy) == 0 && len(req.Shape.Step.Refs.Tables) == 1 {
			settings += "SET LOCAL enable_indexscan = off; " // a bitmap reads each page of a chunk once, and keeps the table's order
		}
		out.Rows, err = c.CopyTo(ctx, w, settings+"COPY ("+sql+") TO STDOUT (FORMAT binary)")
		return err
	})
	if err != nil && ctx.Err() == nil && s.lost(ctx, view) {
		err = pg.Passing(err)
	}
	return out, pg.Locate(err, q, advice)
}
