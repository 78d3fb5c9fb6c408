package warehouse

import (
	"context"
	"fmt"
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

// bulkPlanner lets a large comparison use the memory that the index builds after it may, and
// parallel workers: the planner expects every row to differ, and so to be too costly to gather.
const bulkPlanner = "SELECT set_config('work_mem', (pg_size_bytes(current_setting('maintenance_work_mem')) / 4096)::text, true); " +
	"SET LOCAL parallel_tuple_cost = 0; SET LOCAL parallel_setup_cost = 100; SET LOCAL min_parallel_table_scan_size = '2MB'; "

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
	if err == nil {
		err = x.recordingKeys(ctx, x.apply)
	}
	if err != nil {
		return x.Result, x.explain(ctx, err)
	}
	if err := commit(x.Result); err != nil {
		return x.Result, pg.Locate(err, x.query, advice)
	}
	if changed := float64(x.Inserted + x.Updated + x.Removed); changed > 0 && changed >= x.Table.Rows/10 && !x.MoreToCome {
		defer x.Detail.Time("analyze")()
		if err := c.Exec(ctx, "ANALYZE (SKIP_LOCKED) "+x.Table.Name.SQL()); err != nil {
			x.Detail["analyze"] = err.Error() // the rows are in; autovacuum will get to it
		}
	}
	return x.Result, nil
}

func (w *Warehouse) newWrite(c *pg.Conn, l Load) *write {
	x := &write{Load: l, wh: w, main: c, side: c}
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
	if lock && !x.rehearsing && size >= bulkRows && x.Step.Layer == project.DWH && !x.Table.RowSecurity {
		side, err := x.wh.Pool.Acquire(ctx)
		if err != nil {
			return err
		}
		x.side = side
	}
	if err := x.evaluate(ctx); err != nil {
		return err
	}
	if lock {
		stop := x.Detail.Time("lock")
		err = x.main.Exec(ctx, "LOCK "+x.Table.Name.SQL()+" IN SHARE ROW EXCLUSIVE MODE") // readers go on
		if stop(); err != nil {
			return err
		}
	}
	if x.HasRows, err = HasRows(ctx, x.main, x.Table.Name); err != nil {
		return err
	}
	defer x.Detail.Time("compare")()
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

// workTable makes a scratch table from definition ("AS SELECT ..." or a column
// list), and returns its name and how many rows it got.
func (x *write) workTable(ctx context.Context, purpose, definition string) (name string, rows int64, err error) {
	// The rows that a load touches are few and cached, so probing an index beats what the default cost suggests.
	const planner = "SET LOCAL random_page_cost = 1.1; "
	if x.side == x.main {
		name = "pg_temp." + sqltext.Ident("nightload "+purpose)
		columns, query := "", definition
		if strings.HasPrefix(definition, "(") {
			columns, query = definition, ""
		}
		rows, err = x.side.Count(ctx, fmt.Sprintf("%sCREATE TEMP TABLE %s %s ON COMMIT DROP %s", planner, name, columns, query))
		return name, rows, err
	}
	name = x.wh.workTable(x.Step.Name, purpose).SQL()
	x.work = append(x.work, name)
	rows, err = x.side.Count(ctx, fmt.Sprintf("%sDROP TABLE IF EXISTS %s; CREATE UNLOGGED TABLE %[2]s %s", planner+bulkPlanner, name, definition))
	return name, rows, err
}

// sample gives the planner the size of a work table that is large enough for a bad join to hurt.
func (x *write) sample(ctx context.Context, table string, rows int64, columns []string) error {
	if rows <= 1000 {
		return nil
	}
	if len(columns) > 0 {
		table += " (" + sqltext.List("", columns) + ")"
	}
	return x.side.Exec(ctx, "SET LOCAL default_statistics_target = 5; ANALYZE "+table+"; RESET default_statistics_target")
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
	if x.side != x.main {
		if len(x.work) > 0 {
			_ = x.side.Exec(ctx, "DROP TABLE IF EXISTS "+strings.Join(x.work, ", "))
		}
		x.side.Release()
	}
}
