package warehouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/sqltext"
)

func (x *write) refersToItself() bool {
	return slices.ContainsFunc(x.Table.Children, func(k ForeignKey) bool { return k.Child == x.Table.Name })
}

// protectChildren keeps the removal of the diff rows that meet a condition from
// reaching rows that refer to them. Parents load before children, so those may
// be about to leave too: with Postpone the removal waits for a second pass.
func (x *write) protectChildren(ctx context.Context, deleted string) error {
	table := x.Table.Name.SQL()
	var referred []string
	for _, k := range x.Table.Children {
		refers := fmt.Sprintf("(%s) = (%s)", sqltext.List("c.", k.ChildColumns), sqltext.List("t.", k.Columns))
		if k.Child == x.Table.Name {
			refers += fmt.Sprintf(` AND NOT EXISTS (SELECT FROM %s WHERE "nightload rel" = c.tableoid AND "nightload tid" = c.ctid AND %s)`, x.diff, deleted)
		}
		found, err := pg.Structs[struct{ Key, Child string }](ctx, x.main, fmt.Sprintf(
			"SELECT ROW(%s)::text, left(ROW(c.*)::text, 100) FROM %s d JOIN %s t ON %s JOIN %s c ON %s WHERE %s LIMIT 5",
			sqltext.List("t.", k.Columns), x.diff, table, atAddress, k.Child.SQL(), refers, deleted))
		if err != nil {
			return err
		}
		if len(found) > 0 && k.Detaches { // the rows stay, but are no longer what their file gave
			if err := x.main.Exec(ctx, "UPDATE etl.step_state SET watermark = '', held_value = '' WHERE step = $1", k.Child.String()); err != nil {
				return err
			}
			continue
		}
		if len(found) > 0 && !x.Postpone {
			var b strings.Builder
			for _, f := range found {
				_, _ = fmt.Fprintf(&b, "\n  (%s) = %s is referred to by %s", strings.Join(k.Columns, ", "), f.Key, f.Child)
			}
			return x.Step.Errorf("rows should leave %s, but rows of %s that are not leaving refer to them, so nothing was removed; have those leave too, or keep these:%s", x.Table.Name, k.Child, &b)
		}
		if len(found) > 0 {
			referred = append(referred, fmt.Sprintf("EXISTS (SELECT FROM %s c WHERE %s)", k.Child.SQL(), refers))
		}
	}
	if len(referred) == 0 {
		return nil
	}
	if x.refersToItself() { // a row that stays holds those that it refers to
		referred = []string{"true"}
	}
	waiting := x.wh.waitingTable(x.Table.Name)
	sql := fmt.Sprintf(`DROP TABLE IF EXISTS %s; CREATE TABLE %[1]s (rel oid, tid tid)`, waiting)
	for _, condition := range referred {
		sql += fmt.Sprintf(`; WITH held AS (DELETE FROM %s d USING %s t WHERE %s AND %s AND %s RETURNING %s) INSERT INTO %s TABLE held`,
			x.diff, table, atAddress, deleted, condition, address, waiting)
	}
	tags, err := x.main.Script(ctx, sql)
	for _, tag := range tags {
		x.Postponed += tag.RowsAffected()
	}
	x.Removed -= x.Postponed
	return err
}

// waitingTable holds the addresses of a table's postponed rows.
func (w *Warehouse) waitingTable(table sqltext.Name) string {
	return w.workTable(table.String(), "waiting").SQL()
}

// hide has the file see tables as they will be once their postponed rows have left.
func (x *write) hide(ctx context.Context) (err error) {
	x.standIns = map[sqltext.Name]string{}
	for _, table := range x.Hidden {
		staying := fmt.Sprintf("NOT EXISTS (SELECT FROM %s w WHERE w.rel = t.tableoid AND w.tid = t.ctid)", x.wh.waitingTable(table))
		if x.standIns[table], err = x.standIn(ctx, table, staying); err != nil {
			return err
		}
	}
	return nil
}
