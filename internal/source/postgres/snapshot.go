package postgres

import (
	"context"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"nightload/internal/pg"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

// snapshot is a run's view of the source. It is taken in three moves: note the
// time and an early snapshot, wait for the transactions then open, and take the
// snapshot that extracts read. A cursor value that was visible or past at the
// first move is then safe, as whoever could still write a lower one has ended.
type snapshot struct {
	holder         *pg.Conn // keeps both snapshots alive
	early, settled string
	instant, wall  *big.Rat // the source's clock at the first move
	replica        bool
	open           []string // the transactions that outlasted the wait
	xmin           int64    // on a replica, every transaction below it has ended
}

// openSQL lists the transactions in this database. Any role may see locks,
// while xact_start needs a privilege. Autovacuum has no user.
const openSQL = `
	SELECT 'pid ' || pid || ' (' || virtualxid || ')' FROM pg_locks JOIN pg_stat_activity USING (pid)
	WHERE locktype = 'virtualxid' AND virtualxid = virtualtransaction AND granted
		AND datname = current_database() AND usesysid IS NOT NULL AND application_name IS DISTINCT FROM $1
	UNION ALL
	SELECT 'prepared ' || transaction FROM pg_prepared_xacts WHERE database = current_database()`

// below marks a replica's open transactions. It sees no sessions of its
// primary, only that some transaction with a lower id has not ended.
const below = "xid below "

func isPrepared(transaction string) bool { return strings.HasPrefix(transaction, "prepared ") }

// inSnapshot makes the statements sent with it read a snapshot. They form one transaction, which ends with them.
func inSnapshot(id string) string {
	return "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET TRANSACTION SNAPSHOT " + sqltext.Literal(id) + "; "
}

func (s *Source) snapshot(ctx context.Context) (_ *snapshot, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.view != nil {
		return s.view, nil
	}
	v := &snapshot{}
	if v.holder, err = s.pool.Acquire(ctx); err != nil {
		return nil, err
	}
	if err := v.take(ctx, s.wait); err != nil {
		v.holder.Release()
		return nil, err
	}
	s.view = v
	return v, nil
}

// lost reports whether a snapshot's session has died, and if so has the next extract take a new one.
func (s *Source) lost(ctx context.Context, v *snapshot) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.view == v && v.holder.Exec(ctx, "SELECT") != nil {
		v.holder.Release()
		s.view = nil
	}
	return s.view != v
}

func (v *snapshot) take(ctx context.Context, wait time.Duration) error {
	if err := v.holder.Exec(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY"); err != nil {
		return err
	}
	first, err := pg.Struct[struct {
		Snapshot      string
		Instant, Wall time.Time
		Replica       bool
		Xmax          int64
	}](ctx, v.holder, "SELECT pg_export_snapshot(), now(), localtimestamp, pg_is_in_recovery(), txid_snapshot_xmax(txid_current_snapshot())")
	if err != nil {
		return err
	}
	v.early, v.instant, v.wall, v.replica = first.Snapshot, source.Seconds(first.Instant), source.Seconds(first.Wall), first.Replica
	deadline := time.Now().Add(wait)
	for pause, again := 2*time.Millisecond, false; ; pause, again = min(2*pause, 200*time.Millisecond), true {
		if v.replica {
			err = v.pollReplica(ctx, first.Xmax)
		} else {
			err = v.poll(ctx, again)
		}
		if err != nil {
			return err
		}
		if len(v.open) == 0 || time.Now().After(deadline) {
			break
		}
		time.Sleep(pause)
	}
	v.settled, err = pg.Value[string](ctx, v.holder, "SELECT pg_export_snapshot()")
	return err
}

func (v *snapshot) poll(ctx context.Context, again bool) error {
	if again {
		if err := v.holder.Exec(ctx, "SELECT pg_stat_clear_snapshot()"); err != nil {
			return err
		}
	}
	now, err := pg.Values[string](ctx, v.holder, openSQL, application)
	// A transaction that was open may live on as a prepared one.
	v.open = slices.DeleteFunc(now, func(t string) bool { return again && !slices.Contains(v.open, t) && !isPrepared(t) })
	return err
}

func (v *snapshot) pollReplica(ctx context.Context, xmax int64) (err error) {
	v.xmin, err = pg.Value[int64](ctx, v.holder, "SELECT txid_snapshot_xmin(txid_current_snapshot())")
	if v.open = nil; v.xmin < xmax {
		v.open = []string{below + strconv.FormatInt(xmax, 10)}
	}
	return err
}

// ended implements source.Outcome's Ended.
func (v *snapshot) ended(earlier []string) bool {
	return !slices.ContainsFunc(v.open, isPrepared) && !slices.ContainsFunc(earlier, func(t string) bool {
		if text, fromReplica := strings.CutPrefix(t, below); fromReplica || v.replica {
			xmax, err := strconv.ParseInt(text, 10, 64)
			return err != nil || v.xmin < xmax
		}
		return slices.Contains(v.open, t)
	})
}

// ceiling is the greatest value that may become a step's watermark.
func (v *snapshot) ceiling(ctx context.Context, c *pg.Conn, shape *source.Shape) (*big.Rat, error) {
	cursor, now := shape.Cursor, v.wall
	if cursor.Kind == source.Instant {
		now = v.instant
	}
	if cursor.IsTime() && !v.replica { // a replica's rows may be far behind its clock
		return now, nil
	}
	q, err := dialect.Query(shape, source.Window{})
	if err != nil {
		return nil, err
	}
	column := "s." + sqltext.Ident(cursor.Column)
	sql := fmt.Sprintf("SELECT coalesce(max(%s)::text, '') FROM (%s\n) s WHERE %[1]s <> 'NaN'::numeric", column, q.Text)
	if cursor.Kind == source.Integer {
		sql = fmt.Sprintf("SELECT coalesce(max(%s)::text, '') FROM (%s\n) s", column, q.Text)
	} else if cursor.IsTime() {
		sql = fmt.Sprintf("SELECT coalesce(max(%s)::text, '') FROM (%s\n) s WHERE %s", column, q.Text, dialect.Compare(column, "<=", cursor, now))
	}
	var text strings.Builder
	if _, err := c.CopyTo(ctx, &text, inSnapshot(v.early)+"COPY ("+sql+") TO STDOUT"); err != nil {
		return nil, err
	}
	if greatest, err := cursor.Parse(strings.TrimSpace(text.String()), time.UTC); err == nil {
		return greatest, nil
	}
	return nil, nil // no rows, or an infinity
}
