package warehouse

import (
	"context"
	"fmt"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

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
	if err == nil && x.Removed > 0 && len(x.Redelivered) > 0 && x.keyedByFile() && !x.AllowRemoval && !x.Step.AllowRemoval {
		err = x.refuseShrunkFile(ctx)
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
	stored, err := pg.Value[int64](ctx, x.main, fmt.Sprintf("SELECT count(*) FROM (SELECT 1 FROM %s t WHERE %s LIMIT %d) t", x.stored, live, 2*lost))
	if err != nil || stored >= 2*lost {
		return err
	}
	return x.Step.Errorf("this would remove %d of the %d rows of %s, so nothing was changed: if the source has really lost them, run again with --allow-removal", lost, stored, x.Table.Name)
}

// refuseShrunkFile fails if a file has come again with fewer than half of its rows, as one that was cut short does.
func (x *write) refuseShrunkFile(ctx context.Context) error {
	shrunk, err := pg.Structs[struct {
		File         string
		Stored, Lost int64
	}](ctx, x.main, fmt.Sprintf(`SELECT d.file::text, count(*), d.lost FROM (
			SELECT %[1]s, count(*) FILTER (WHERE %[3]s) - count(*) FILTER (WHERE %[2]s = %[4]s) FROM %[5]s GROUP BY 1) d(file, lost)
		JOIN %[6]s t ON t.%[1]s = d.file WHERE d.lost > 0 AND d.file::text = ANY (%[8]s::text[]) AND %[7]s
		GROUP BY d.file, d.lost HAVING 2 * d.lost > count(*) ORDER BY 1 LIMIT 1`,
		sqltext.Ident(x.traced[0]), op, leaving, opInsert, x.diff, x.stored, x.live(), sqltext.Literal(pg.ArrayText(x.Redelivered))))
	if err != nil || len(shrunk) == 0 {
		return err
	}
	f := shrunk[0]
	return x.Step.Errorf("%s has come again with %d of its %d rows, so nothing was changed: if it is not cut short, run again with --allow-removal", f.File, f.Stored-f.Lost, f.Stored)
}
