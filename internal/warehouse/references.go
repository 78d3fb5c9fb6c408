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
			refers += fmt.Sprintf(" AND NOT EXISTS (SELECT 1 FROM %s d WHERE %s AND %s)", x.diff, x.atAddress("c"), deleted)
		}
		found, err := pg.Structs[struct{ Key, Child string }](ctx, x.main, fmt.Sprintf(
			"SELECT ROW(%s)::text, left(ROW(c.*)::text, 100) FROM %s d JOIN %s t ON %s JOIN %s c ON %s WHERE %s LIMIT 5",
			sqltext.List("t.", k.Columns), x.diff, table, x.atAddress("t"), k.Child.SQL(), refers, deleted))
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
			referred = append(referred, fmt.Sprintf("JOIN %s c ON %s", k.Child.SQL(), refers))
		}
	}
	if len(referred) == 0 {
		return nil
	}
	if x.refersToItself() { // a row that stays holds those that it refers to
		referred = []string{""}
	}
	waiting, row := x.wh.waitingTable(x.Table.Name), x.Table.digest("t")
	sql := fmt.Sprintf("DROP TABLE IF EXISTS %s; CREATE TABLE %[1]s (digest bytea)", waiting)
	for _, join := range referred {
		sql += fmt.Sprintf("; INSERT INTO %s SELECT DISTINCT %s FROM %s d JOIN %s t ON %s %s WHERE %s", waiting, row, x.diff, table, x.atAddress("t"), join, deleted)
	}
	var err error
	x.Postponed, err = x.main.Count(ctx, fmt.Sprintf("%s; DELETE FROM %s d USING %s t WHERE %s AND %s AND %s IN (TABLE %s)", sql, x.diff, table, x.atAddress("t"), deleted, row, waiting))
	x.Removed -= x.Postponed
	return err
}

// waitingTable holds the digests of a table's postponed rows.
func (w *Warehouse) waitingTable(table sqltext.Name) string {
	return w.workTable(table.String(), "waiting").SQL()
}

// hide has the file see tables as they will be once their postponed rows have left.
func (x *write) hide(ctx context.Context) error {
	x.standIns = map[sqltext.Name]string{}
	for _, table := range x.Hidden {
		hidden, err := LoadTable(ctx, x.side, table)
		if err != nil {
			return err
		}
		staying := fmt.Sprintf("NOT EXISTS (SELECT 1 FROM (TABLE %s) w WHERE w.digest = %s)", x.wh.waitingTable(table), hidden.digest("t"))
		if x.standIns[table], err = x.standIn(ctx, table, staying); err != nil {
			return err
		}
	}
	return nil
}
