package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"nightload/internal/source"
)

// ceiling stops short of the rows that are written but not committed. A
// reader cannot list MySQL's transactions, but a second session can read
// uncommitted rows: the first cursor value that it has and the snapshot lacks is the limit.
func (m *mySQL) ceiling(ctx context.Context, db *sql.DB, c *sql.Conn, req source.Request) (limit *big.Rat, err error) {
	cursor, d := req.Shape.Cursor, m.dialect()
	switch cursor.Kind {
	case source.Instant:
		limit = source.Seconds(m.instant)
	case source.WallClock, source.Date:
		limit = source.Seconds(m.wall)
	default:
		if limit, err = greatest(ctx, c, d, req.Shape); limit == nil {
			return nil, err
		}
	}
	dirty, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer dirty.Close()
	if err := m.start(ctx, dirty, "READ UNCOMMITTED"); err != nil {
		return nil, err
	}
	q, err := d.Query(req.Shape, req.Window)
	if err != nil {
		return nil, err
	}
	column := "s." + d.Ident(cursor.Column)
	from := fmt.Sprintf(" FROM (%s\n) s WHERE %s", q.Text, d.Compare(column, "<=", cursor, limit))
	if !req.Window.Whole() {
		from += " AND " + d.Compare(column, ">=", cursor, req.Window.From)
	}
	sum := "SELECT count(*), sum(crc32(" + column + "))" + from
	var committed [][]string
	done := make(chan error, 1)
	go func() { var err error; committed, err = texts(ctx, c, sum); done <- err }()
	written, err := texts(ctx, dirty, sum)
	if err := errors.Join(err, <-done); err != nil || slices.Equal(written[0], committed[0]) {
		return limit, err
	}
	first, err := firstMissing(ctx, dirty, c, "SELECT "+column+from+" ORDER BY 1", cursor)
	if first != nil {
		limit = first
	}
	return limit, err
}

// firstMissing is the first value that a sorted query gives more often on one session than on the other.
func firstMissing(ctx context.Context, more, fewer *sql.Conn, query string, cursor *source.Cursor) (*big.Rat, error) {
	var rows [2]*sql.Rows
	for i, c := range []*sql.Conn{more, fewer} {
		var err error
		if rows[i], err = c.QueryContext(ctx, query); err != nil {
			return nil, err
		}
		defer rows[i].Close() // both stay open to the end
	}
	next := func(r *sql.Rows) (text string) {
		if r.Next() {
			_ = r.Scan(&text)
		}
		return text
	}
	less := func(a, b string) bool {
		if cursor.IsTime() {
			return a < b
		}
		x, _ := new(big.Rat).SetString(a)
		y, _ := new(big.Rat).SetString(b)
		return x.Cmp(y) < 0
	}
	for a := next(rows[0]); a != ""; a = next(rows[0]) {
		b := next(rows[1])
		for b != "" && b != a && less(b, a) {
			b = next(rows[1])
		}
		if a != b {
			value, err := cursor.Parse(a, time.UTC)
			if err != nil { // a zero date, below every other
				value = source.Seconds(time.Time{})
			}
			return value, rows[1].Err()
		}
	}
	return nil, rows[0].Err()
}
