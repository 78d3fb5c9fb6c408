package warehouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// A row of the diff table is an operation, the address of the stored row that
// it applies to, and the new values (the stored ones, for a row that leaves).
// The table is locked, so addresses hold.
const (
	op      = `"nightload op"`
	address = `"nightload rel", "nightload tid"`
	// atAddress joins stored row t to diff row d.
	atAddress = `t.tableoid = d."nightload rel" AND t.ctid = d."nightload tid"`

	opInsert = "'i'"
	opUpdate = "'u'"
	opDrop   = "'d'" // the key is still in the source, but the file no longer gives the row
	opGone   = "'g'" // the source no longer has it

	arriving = op + " IN (" + opInsert + ", " + opUpdate + ")"
	leaving  = op + " IN (" + opDrop + ", " + opGone + ")"
)

// current is the condition that stored row t is not an old version.
func (x *write) current() string {
	if x.Mode == project.History {
		return "t." + validTo + " IS NULL"
	}
	return "true"
}

// live is the condition that stored row t is current and not marked as deleted.
func (x *write) live() string {
	if x.Step.Deletes == project.Mark {
		return x.current() + " AND t." + deletedAt + " IS NULL"
	}
	return x.current()
}

// inLoad is the condition that stored row t could have come from this load at all.
func (x *write) inLoad() string {
	conditions := []string{x.current()}
	if x.Only != nil {
		conditions = append(conditions, x.onlyKeys("t"))
	}
	for _, name := range slices.Sorted(maps.Keys(x.constants)) {
		conditions = append(conditions, fmt.Sprintf("t.%s IS NOT DISTINCT FROM %s::%s", sqltext.Ident(name), x.constants[name].sql, x.keyType(name)))
	}
	return strings.Join(conditions, " AND ")
}

// mirrors reports whether the table is to hold exactly the file's rows.
func (x *write) mirrors() bool { return x.Mode == project.Replace || len(x.staged) == 0 }

// findChanges builds x.diff.
func (x *write) findChanges(ctx context.Context) (err error) {
	// Stored rows in scope leave, as scopeOp, unless the file gives them.
	scope, scopeOp := x.inLoad(), opGone
	keys, columns := x.touchedKeys()
	if x.derived && !x.partial() && x.Step.Deletes == project.Keep {
		scopeOp = opDrop // every row comes from a table that keeps deleted rows itself
	} else if !x.mirrors() {
		if scope, err = x.among(ctx, keys, columns); err != nil {
			return err
		}
		if scope += " AND " + x.current(); x.Step.Deletes != project.Mark || x.tracesIdentity() || x.oneRowPerKey {
			scopeOp = opDrop
		}
	}
	notGiven := "true"
	if x.Identity == nil {
		err = x.pairByValue(ctx, scope, scopeOp)
	} else if notGiven, err = x.pairByIdentity(ctx); err == nil && (x.mirrors() || !x.oneToOne || !x.tracesIdentity()) {
		err = x.leave(ctx, scopeOp, scope+" AND "+notGiven)
	}
	if err != nil || x.mirrors() || x.Step.Deletes == project.Keep && !x.Rekeyed || x.partial() && x.ReadKeys == nil {
		return err
	}
	if x.partial() {
		// A touched key is left to the comparison above, even if the source has just lost it.
		source, err := x.sourceKeys(ctx)
		if err != nil {
			return err
		}
		keys = fmt.Sprintf("(%s UNION ALL %s)", source, keys)
	}
	present, err := x.among(ctx, keys, columns)
	if err != nil {
		return err
	}
	return x.leave(ctx, opGone, x.inLoad()+" AND NOT "+present+" AND "+notGiven)
}

// leave adds the stored rows that meet a condition to the diff.
func (x *write) leave(ctx context.Context, as, condition string) error {
	if as == opGone {
		condition += " AND " + x.live()
	}
	return x.side.Exec(ctx, fmt.Sprintf("SET LOCAL random_page_cost = 1.1; INSERT INTO %s SELECT %s, t.tableoid, t.ctid, %s FROM %s t WHERE %s",
		x.diff, as, sqltext.List("t.", x.columns), x.Table.Name.SQL(), condition))
}

// countChanges fills in the result, and refuses to remove most of the table.
func (x *write) countChanges(ctx context.Context) error {
	if x.diff == "" {
		x.Inserted = x.Read // at most; the insert gives the number
		return nil
	}
	n, err := pg.Struct[struct{ Insert, Update, Drop, Gone int64 }](ctx, x.main, fmt.Sprintf(
		"SELECT count(*) FILTER (WHERE %[1]s = %[2]s), count(*) FILTER (WHERE %[1]s = %[3]s), count(*) FILTER (WHERE %[1]s = %[4]s), count(*) FILTER (WHERE %[1]s = %[5]s) FROM %[6]s",
		op, opInsert, opUpdate, opDrop, opGone, x.diff))
	x.Inserted, x.Updated, x.Removed = n.Insert, n.Update, n.Drop+n.Gone
	if err == nil && x.Doubt != nil && x.Updated+x.Removed > 0 {
		return x.Doubt
	}
	lost := n.Gone
	if err == nil && lost > 0 && x.Rekeyed && x.Step.Deletes == project.Keep && !x.mirrors() && !x.AllowRemoval {
		if n.Insert > 0 {
			return x.Step.Errorf("the key is now derived in another way, and %d stored rows that match no source row would stay beside the %d new ones: "+
				"bring the stored keys into line in a migration, or remove those rows with --allow-removal", lost, n.Insert)
		}
		x.Removed -= lost // no row has a new key, so these were deleted at the source
		return x.side.Exec(ctx, fmt.Sprintf("DELETE FROM %s WHERE %s = %s", x.diff, op, opGone))
	}
	if x.Mode == project.Replace {
		lost -= n.Insert
	}
	if err != nil || lost <= 0 || x.AllowRemoval || x.Step.AllowRemoval || len(x.staged) == 0 || x.Step.Layer != project.DWH {
		return err
	}
	live := x.inLoad() + " AND " + x.live() + " AND " + x.owned("t")
	stored, err := pg.Value[int64](ctx, x.main, fmt.Sprintf("SELECT count(*) FROM (SELECT FROM %s t WHERE %s LIMIT %d) t", x.Table.Name.SQL(), live, 2*lost))
	if err != nil || stored >= 2*lost {
		return err
	}
	return x.Step.Errorf("this would remove %d of the %d rows of %s, so nothing was changed: if the source has really lost them, run again with --allow-removal", lost, stored, x.Table.Name)
}
