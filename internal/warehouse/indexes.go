package warehouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// dropShare is the part of a table from which rebuilding its indexes beats inserting into them.
const dropShare = 0.3

// indexDecision says whether to drop the indexes for an insert of so many rows, and why.
func (x *write) indexDecision(ctx context.Context, rows int64) (drop bool, why string, err error) {
	switch {
	case x.Step.Indexes == project.Keep:
		return false, `@indexes = "keep"`, nil
	case x.MoreToCome && x.WasEmpty && x.tracesIdentity() && x.Table.Kind != "p":
		return true, "the table was empty", nil
	case x.Chunked:
		return false, "this is one chunk of many", nil
	case x.refersToItself() && !x.WasEmpty:
		return false, "the table refers to itself", nil
	case x.within != "" && x.delta.Window.To != nil && !x.WasEmpty:
		return false, "a backfill leaves the other partitions alone", nil
	case x.Step.Indexes == project.Drop:
		return true, `@indexes = "drop"`, nil
	case rows < bulkRows:
		return false, fmt.Sprintf("only %d rows", rows), nil
	case x.WasEmpty:
		return true, "the table was empty", nil
	}
	stored := x.Table.Rows
	if x.Table.Placement != "" {
		estimate, err := shardRows(ctx, x.main, x.Table.Name.SQL())
		if stored = float64(estimate); err != nil {
			return false, "", err
		}
	}
	if x.within != "" && stored < bulkRows {
		return false, "the other partitions have no statistics", nil
	} else if stored < bulkRows { // never analyzed, or not since it grew
		stored, err = pg.Value[float64](ctx, x.main, "SELECT count(*)::float8 FROM "+x.Table.Name.SQL())
		if stored += float64(x.Removed); !x.updatesInPlace() {
			stored += float64(x.Updated)
		}
	}
	return float64(rows) >= dropShare*stored, fmt.Sprintf("%d rows are %.1f%% of the table", rows, 100*float64(rows)/max(1, stored)), err
}

// dropIndexes drops the indexes and foreign keys if that pays, and returns the SQL that restores them.
func (x *write) dropIndexes(ctx context.Context, rows int64) (rebuild string, err error) {
	drop, why, err := x.indexDecision(ctx, rows)
	var leaves []string
	if err == nil && !drop && len(x.leaves) > 0 && x.Step.Indexes != project.Keep && rows >= bulkRows {
		var stored float64
		if stored, err = x.estimatedRows(ctx, x.leaves); float64(rows) >= dropShare*stored {
			drop, why, leaves = true, fmt.Sprintf("%d rows go to partitions that held %.0f", rows, stored), x.leaves
		}
	}
	if earlier, _ := x.Detail["indexes"].(string); !x.Chunked || earlier == "" {
		x.Detail["indexes"] = "kept: " + why
	}
	if err != nil || !drop {
		return "", err
	}
	objects, err := x.rebuildables(ctx, leaves)
	if err != nil {
		return "", err
	}
	if x.Chunked && leaves == nil { // until the backfill's end
		objects = slices.DeleteFunc(objects, func(o rebuildable) bool { return o.Enforces })
		for i, o := range objects {
			objects[i].Create = fmt.Sprintf("INSERT INTO etl.deferred_index VALUES (%s, %s, %s)", sqltext.Literal(x.wh.Project), sqltext.Literal(x.Step.Name), sqltext.Literal(o.Create))
		}
	}
	return x.drop(ctx, objects, why)
}

// drop drops those of the objects whose tables are free, and returns the SQL that restores them.
func (x *write) drop(ctx context.Context, objects []rebuildable, why string) (rebuild string, err error) {
	if len(objects) == 0 {
		x.Detail["indexes"] = "kept: there are none that can be rebuilt"
		return "", nil
	}
	if !x.exclusive {
		x.wh.exclusive.RLock()
		x.exclusive = true
	}
	// ALTER TABLE refuses while deferred checks are pending.
	drops, creates := []string{"SET CONSTRAINTS ALL IMMEDIATE"}, []string{"SET CONSTRAINTS ALL IMMEDIATE", "SET LOCAL default_tablespace = ''"}
	free := map[string]bool{"": true}
	for _, o := range objects {
		for _, table := range []string{o.Table, o.Parent} {
			if _, tried := free[table]; !tried && (table == o.Table || free[o.Table]) {
				if free[table], err = x.seize(ctx, table); err != nil {
					return "", err
				}
			}
		}
		if free[o.Table] && free[o.Parent] {
			drops, creates = append(drops, o.Drop), append(creates, o.Create)
		}
	}
	if len(drops) == 1 {
		x.Detail["indexes"] = "kept: another session is using the table"
		return "", nil
	}
	x.Detail["indexes"] = fmt.Sprintf("dropped and rebuilt %d: %s", len(drops)-1, why)
	return strings.Join(creates, ";\n"), x.main.Exec(ctx, strings.Join(drops, ";\n"))
}

func (x *write) rebuild(ctx context.Context, sql string) error {
	if sql == "" {
		return nil
	}
	defer x.Detail.Time("rebuild_indexes")()
	return x.main.Exec(ctx, sql)
}

// seize takes a table exclusively if it is free within a moment. It never
// queues, since every new reader would queue behind it.
func (x *write) seize(ctx context.Context, table string) (locked bool, err error) {
	for attempt := 0; attempt < 5 && !locked && err == nil; attempt++ {
		time.Sleep(time.Duration(attempt) * 20 * time.Millisecond)
		locked, err = x.main.Try(ctx, "LOCK "+table+" IN ACCESS EXCLUSIVE MODE NOWAIT")
	}
	return locked, err
}

// RestoreIndexes builds the indexes that a backfill into an empty table put
// off until its end. Only those that enforce nothing are ever put off.
func (w *Warehouse) RestoreIndexes(ctx context.Context) error {
	type index struct{ Step, Definition string }
	var indexes []index
	err := w.Pool.Do(ctx, func(c *pg.Conn) (err error) {
		indexes, err = pg.Structs[index](ctx, c, "SELECT step, definition FROM etl.deferred_index WHERE project = $1", w.Project)
		return err
	})
	var builds errgroup.Group // no transaction binds them to one session
	builds.SetLimit(2)
	for _, index := range indexes {
		builds.Go(func() error {
			done := fmt.Sprintf("DELETE FROM etl.deferred_index WHERE project = %s AND definition = %s", sqltext.Literal(w.Project), sqltext.Literal(index.Definition))
			err := w.Pool.Exec(ctx, "SET LOCAL default_tablespace = ''; "+index.Definition+"; "+done)
			if slices.Contains([]string{pg.UndefinedTable, pg.UndefinedColumn, pg.InvalidSchema, "42P07"}, pg.Code(err)) { // dropped or rebuilt by hand
				err = w.Pool.Exec(ctx, done)
			}
			if err != nil {
				return fmt.Errorf("rebuilding an index of %s after a backfill: %w\n  %s", index.Step, err, index.Definition)
			}
			return nil
		})
	}
	return errors.Join(err, builds.Wait())
}
