package warehouse

import (
	"context"
	"slices"
	"strings"
	"time"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// bulkRows is the size from which rows go in by COPY. That takes a second
// session to read them, which costs more than it saves on a small delta.
const bulkRows = 20_000

// Load is one write of a table.
type Load struct {
	*Plan
	Extracts []*Extract
	// ReadKeys reads the delta's source, to find the rows gone from it.
	ReadKeys Reader
	// Owners is set when the table is loaded with more than one set of parameter values.
	Owners *Owners
	// Edited makes rows take new values that "as_loaded" would keep.
	Edited bool
	// Rekeyed means that the edit changed how the key is derived.
	Rekeyed bool
	// Followers are the marts whose @changes name this table.
	Followers []*project.Step
	// Only, if not nil, limits a mart's refresh to some keys.
	Only *Touched
	// Doubt, if not nil, is the error to give if any stored row would change.
	Doubt error
	// NewSource means that stored cursor values came from another database.
	NewSource bool
	// Hidden are the tables whose postponed rows the file must not see.
	Hidden []sqltext.Name
	// Postpone leaves in place the rows that others still refer to, instead of failing.
	Postpone     bool
	AllowRemoval bool
	// Renamed are the earlier names of files in the delta. Redelivered are those that have come again with other content.
	Renamed, Redelivered []string
	// Filled means that the table is known to have rows.
	Filled bool
	// Chunked is set for each of a backfill's several chunks, and MoreToCome for all but the last.
	Chunked, MoreToCome bool
	Detail              Detail
	// Progress is told of rows as they are written.
	Progress func(rows int64)
}

// Result is what a write did.
type Result struct {
	Read                       int64
	Inserted, Updated, Removed int64
	Postponed                  int64
	WasEmpty, HasRows          bool
	RepeatedKeys               bool // the source has several rows for some key
	Unmatched                  bool // some rows found no match in a lookup
}

// Changed reports whether any row was written or removed.
func (r Result) Changed() bool { return r.Inserted+r.Updated+r.Removed > 0 }

// write is a Load under way.
type write struct {
	Load
	Result
	wh   *Warehouse
	main *pg.Conn // the transaction
	side *pg.Conn // builds the work tables: main itself, unless rows go in by COPY

	delta      *Extract
	deltaRows  string                  // the staging rows that count
	fresh      string                  // the file's rows, in the table's types
	near       string                  // see neighbours
	stored     string                  // the table, or the copy of its rows that the comparison reads
	sent       int                     // see sendable
	gathers    bool                    // see gather
	within     string                  // see confine
	leaves     []string                // the partitions that within leads to; nil if that is not known
	diff       string                  // the work table of changes; empty when all of fresh is to be inserted
	standIns   map[sqltext.Name]string // what the file reads in place of the Hidden tables
	work       []string
	exclusive  bool
	rehearsing bool
}

// Write applies a load in c's open transaction, and calls commit to end it.
func (w *Warehouse) Write(ctx context.Context, c *pg.Conn, l Load, commit func(Result) error) (Result, error) {
	x := w.newWrite(c, l)
	defer x.close(ctx)
	err := x.compare(ctx, true)
	if err == nil && x.gathers && x.diff != "" && x.Changed() {
		x.gathers = false
		x.diff, _, err = x.placedTable(ctx, "changes", "SELECT * FROM "+x.diff)
	}
	if err == nil {
		err = x.recordingKeys(ctx, x.apply)
	}
	if err != nil {
		return x.Result, x.explain(ctx, err)
	}
	return x.finish(ctx, commit)
}

func (x *write) finish(ctx context.Context, commit func(Result) error) (Result, error) {
	if err := commit(x.Result); err != nil {
		return x.Result, pg.Locate(err, x.query, advice)
	}
	x.tidy(ctx)
	return x.Result, nil
}

func (w *Warehouse) newWrite(c *pg.Conn, l Load) *write {
	x := &write{Load: l, wh: w, main: c, side: c}
	if l.Table != nil {
		x.stored = l.Table.Name.SQL()
	}
	if i := slices.IndexFunc(l.Extracts, func(e *Extract) bool { return l.Delta != nil && e.Shape.Step == l.Delta.Step }); i >= 0 {
		x.delta = l.Extracts[i]
	}
	return x
}

// partial reports whether the delta is less than the whole source.
func (x *write) partial() bool { return x.delta != nil && !x.delta.Window.Whole() }

// compare works out the changes. With lock, nobody else can write the table from then on.
func (x *write) compare(ctx context.Context, lock bool) (err error) {
	if err := Hold(ctx, x.main, x.Extracts); err != nil && !x.rehearsing {
		return err
	}
	size := x.estimate
	for i, e := range x.Extracts {
		if x.Read += e.Rows; i == len(x.Extracts)-1 {
			size = float64(x.Read)
		}
	}
	if x.delta != nil {
		x.Read, size = x.delta.Rows, float64(x.delta.Rows)
	}
	if lock && !x.rehearsing && size >= bulkRows && x.Step.Layer == project.DWH && !x.Table.RowSecurity && !x.main.Citus() {
		side, err := x.wh.Pool.Acquire(ctx)
		if err != nil {
			return err
		}
		x.side = side
	}
	if x.Table.Placement != "" && x.Table.Placement != hashed && len(x.Table.Children) > 0 { // or Citus refuses to change it once a child has been read
		if err := x.main.Exec(ctx, "SET LOCAL citus.multi_shard_modify_mode = sequential"); err != nil {
			return err
		}
	}
	x.gathers = x.Table.Placement != "" && (!lock || x.Owners != nil || x.Step.Lookups == project.AsLoaded)
	if err := x.evaluate(ctx); err != nil {
		return err
	}
	if lock {
		for _, step := range []func(context.Context) error{x.addPartitions, x.confine, x.lock} {
			if err := step(ctx); err != nil {
				return err
			}
		}
	}
	if x.HasRows = x.Filled; !x.HasRows {
		if x.HasRows, err = x.hasRows(ctx); err != nil {
			return err
		}
	}
	defer x.Detail.Time("compare")()
	if x.gathers {
		if x.stored, err = x.gather(ctx, "stored", x.partial() && x.ReadKeys == nil && x.Owners == nil && x.tracesIdentity()); err != nil {
			return err
		}
	}
	if x.near, err = x.neighbours(ctx); err != nil {
		return err
	}
	allNew, err := x.onlyInserts(ctx)
	if err != nil {
		return err
	}
	if x.WasEmpty = !x.HasRows && !x.rehearsing; !x.WasEmpty && !allNew || !lock || x.Mode == project.History {
		if err := x.findChanges(ctx); err != nil {
			return err
		}
	}
	if err := x.keepOthersRows(ctx); err != nil {
		return err
	}
	if err := x.keepLoadedValues(ctx); err != nil {
		return err
	}
	return x.countChanges(ctx)
}

// close ends the transaction if it is still open, and clears up. Work tables that it fails to drop go at the next run's start.
func (x *write) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	x.main.Rollback(ctx)
	if x.exclusive {
		x.wh.exclusiveEnd.Store(time.Now().UnixNano())
		x.wh.exclusive.RUnlock()
	}
	if len(x.work) > 0 {
		_ = x.side.Exec(ctx, "DROP TABLE IF EXISTS "+strings.Join(x.work, ", "))
	}
	if x.side != x.main {
		x.side.Release()
	}
}
