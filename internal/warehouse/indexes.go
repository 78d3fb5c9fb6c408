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

// dropShare is the part of a table from which rebuilding its indexes beats inserting into them.
const dropShare = 0.3

// rebuildable is an index or foreign key, and the statements that remove and restore it.
type rebuildable struct {
	Parent       string // the table that a foreign key refers to
	Drop, Create string
	Enforces     bool // it is a constraint or unique
}

// rebuildableSQL lists what can be restored exactly. An index that is
// clustered on, identifies replicated rows, has its own tablespace or
// statistics, or that anything depends on, is left in place.
const rebuildableSQL = `
	SELECT '', CASE WHEN k.oid IS NULL THEN format('DROP INDEX %s', c.oid::regclass) ELSE format('ALTER TABLE %s DROP CONSTRAINT %I', indrelid::regclass, conname) END,
		concat_ws('; ', pg_get_indexdef(c.oid),
			CASE WHEN k.oid IS NOT NULL THEN format('ALTER TABLE %s ADD CONSTRAINT %I %s USING INDEX %I %s %s', indrelid::regclass, conname,
				CASE contype WHEN 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END, c.relname,
				CASE WHEN condeferrable THEN 'DEFERRABLE' END, CASE WHEN condeferred THEN 'INITIALLY DEFERRED' END) END,
			'COMMENT ON INDEX ' || c.oid::regclass || ' IS ' || quote_literal(obj_description(c.oid, 'pg_class')),
			'COMMENT ON CONSTRAINT ' || quote_ident(conname) || ' ON ' || indrelid::regclass || ' IS ' || quote_literal(obj_description(k.oid, 'pg_constraint'))),
		indisunique
	FROM pg_index JOIN pg_class c ON c.oid = indexrelid
	LEFT JOIN pg_constraint k ON conindid = c.oid AND conrelid = indrelid AND contype IN ('p', 'u')
	WHERE indrelid = $1 AND indisvalid AND NOT (indisclustered OR indisreplident OR indisexclusion OR c.relispartition) AND c.reltablespace = 0
		AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attstattarget >= 0)
		AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid)
		AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_constraint'::regclass AND refobjid = k.oid AND deptype <> 'i')
		AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype IN ('e', 'x'))
	UNION ALL
	SELECT confrelid::regclass::text, format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
		concat_ws('; ', format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(k.oid)),
			'COMMENT ON CONSTRAINT ' || quote_ident(conname) || ' ON ' || conrelid::regclass || ' IS ' || quote_literal(obj_description(k.oid, 'pg_constraint'))),
		true
	FROM pg_constraint k JOIN pg_class p ON p.oid = confrelid
	WHERE conrelid = $1 AND contype = 'f' AND convalidated AND conparentid = 0 AND confrelid <> conrelid
		AND p.relkind = 'r' AND pg_has_role(p.relowner, 'USAGE')
		AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgconstraint = k.oid AND tgenabled <> 'O')`

// indexDecision says whether to drop the indexes for an insert of so many rows, and why.
func (x *write) indexDecision(ctx context.Context, rows int64) (drop bool, why string, err error) {
	switch {
	case x.Step.Indexes == project.Keep:
		return false, `@indexes = "keep"`, nil
	case x.Table.Kind == "p":
		return false, "the table is partitioned", nil
	case x.MoreToCome && x.WasEmpty && x.tracesIdentity():
		return true, "the table was empty", nil
	case x.Chunked:
		return false, "this is one chunk of many", nil
	case x.refersToItself() && !x.WasEmpty:
		return false, "the table refers to itself", nil
	case x.Step.Indexes == project.Drop:
		return true, `@indexes = "drop"`, nil
	case rows < bulkRows:
		return false, fmt.Sprintf("only %d rows", rows), nil
	case x.WasEmpty:
		return true, "the table was empty", nil
	}
	stored := x.Table.Rows
	if stored < bulkRows { // never analyzed, or not since it grew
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
	if earlier, _ := x.Detail["indexes"].(string); !x.Chunked || earlier == "" {
		x.Detail["indexes"] = "kept: " + why
	}
	if err != nil || !drop {
		return "", err
	}
	objects, err := pg.Structs[rebuildable](ctx, x.main, rebuildableSQL, x.Table.OID)
	if err != nil {
		return "", err
	}
	return x.drop(ctx, slices.DeleteFunc(objects, func(o rebuildable) bool { return x.Chunked && o.Enforces }), why)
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
	if locked, err := x.seize(ctx, x.Table.Name.SQL()); err != nil || !locked {
		x.Detail["indexes"] = "kept: another session is using the table"
		return "", err
	}
	// ALTER TABLE refuses while deferred checks are pending.
	drops, creates := []string{"SET CONSTRAINTS ALL IMMEDIATE"}, []string{"SET CONSTRAINTS ALL IMMEDIATE", "SET LOCAL default_tablespace = ''"}
	for _, o := range objects {
		if o.Parent != "" {
			if locked, err := x.seize(ctx, o.Parent); err != nil {
				return "", err
			} else if !locked {
				continue
			}
		}
		if drops = append(drops, o.Drop); x.Chunked && !o.Enforces {
			o.Create = fmt.Sprintf("INSERT INTO etl.deferred_index VALUES (%s, %s, %s)", sqltext.Literal(x.wh.Project), sqltext.Literal(x.Step.Name), sqltext.Literal(o.Create))
		}
		creates = append(creates, o.Create)
	}
	x.Detail["indexes"] = fmt.Sprintf("dropped and rebuilt %d: %s", len(drops)-1, why)
	return strings.Join(creates, ";\n"), x.main.Exec(ctx, strings.Join(drops, ";\n"))
}

// seize takes a table exclusively if it is free within a moment. It never
// queues, since every new reader would queue behind it.
func (x *write) seize(ctx context.Context, table string) (locked bool, err error) {
	for attempt := 0; attempt < 5 && !locked && err == nil; attempt++ {
		time.Sleep(time.Duration(attempt) * 20 * time.Millisecond)
		locked, err = x.main.Try(ctx, "LOCK ONLY "+table+" IN ACCESS EXCLUSIVE MODE NOWAIT")
	}
	return locked, err
}

// RestoreIndexes builds the indexes that a backfill into an empty table put
// off until its end. Only those that enforce nothing are ever put off.
func (w *Warehouse) RestoreIndexes(ctx context.Context) error {
	return w.Pool.Do(ctx, func(c *pg.Conn) error {
		indexes, err := pg.Structs[struct{ Step, Definition string }](ctx, c, "SELECT step, definition FROM etl.deferred_index WHERE project = $1", w.Project)
		for _, index := range indexes {
			done := fmt.Sprintf("DELETE FROM etl.deferred_index WHERE project = %s AND definition = %s", sqltext.Literal(w.Project), sqltext.Literal(index.Definition))
			err := c.Exec(ctx, "SET LOCAL default_tablespace = ''; "+index.Definition+"; "+done)
			if slices.Contains([]string{pg.UndefinedTable, pg.UndefinedColumn, pg.InvalidSchema, "42P07"}, pg.Code(err)) { // dropped or rebuilt by hand
				err = c.Exec(ctx, done)
			}
			if err != nil {
				return fmt.Errorf("rebuilding an index of %s after a backfill: %w\n  %s", index.Step, err, index.Definition)
			}
		}
		return err
	})
}
