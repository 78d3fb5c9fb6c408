package warehouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

// chooseVersions sets x.deltaRows. Of several versions of a key it keeps the
// newest, before the file's WHERE can prefer an older one.
func (x *write) chooseVersions(ctx context.Context) (err error) {
	shape := x.delta.Shape
	x.deltaRows = x.delta.Table().SQL()
	if !x.oneRowPerKey && len(x.scans) > 0 && (x.versionsBy != nil || x.Step.Deletes != project.Keep) {
		if x.RepeatedKeys, err = repeats(ctx, x.side, x.stagedKeys(x.scans[:1], ""), x.traced); err != nil {
			return err
		}
	}
	if x.versionsBy == nil {
		return nil
	}
	if x.RepeatedKeys {
		if err := x.checkSiblings(ctx); err != nil {
			return err
		}
		x.deltaRows = x.newest(x.versionsBy)
	}
	// A table of versions may have been purged of the one that is stored, which
	// then stays. In any other source a cursor that went back is just the row's value.
	keepsVersions := shape.Step.Kind == project.Files || (shape.Exhaustive || shape.Step.Declares()) && (x.partial() || x.RepeatedKeys || x.versioned)
	if x.version == "" || !keepsVersions || x.mirrors() || x.Step.Deletes != project.Keep || x.NewSource {
		return nil
	}
	stored := "t." + sqltext.Ident(x.version)
	conditions := []string{x.current(), stored + " > s." + sqltext.Ident(shape.VersionColumn())}
	switch {
	case shape.Cursor == nil:
		conditions[1] = source.FileOrderSQL(stored) + " > " + source.FileOrderSQL("s."+source.FileColumn)
	case shape.Cursor.Kind == source.WallClock && shape.Exhaustive: // clocks go back an hour
		conditions[1] += " + interval '1 hour'"
		fallthrough
	case shape.Cursor.IsTime(): // a date in the future is a mistake that the source may correct
		conditions = append(conditions, stored+" < now() + interval '1 day'")
	}
	for _, name := range x.Key {
		conditions = append(conditions, fmt.Sprintf("t.%s = %s::%s", sqltext.Ident(name), x.scans[0].exprs[name].sql, x.keyType(name)))
	}
	table := x.stored
	if x.Table.Placement != "" {
		if table, err = x.gather(ctx, "versions", true); err != nil {
			return err
		}
	}
	newer := fmt.Sprintf("EXISTS (SELECT 1 FROM %s t WHERE %s)", table, strings.Join(conditions, " AND "))
	outdated, err := pg.Value[int64](ctx, x.side, fmt.Sprintf("SELECT count(*) FROM %s s WHERE %s", x.deltaRows, newer))
	if outdated > 0 {
		x.Detail["older_than_stored"] = outdated
		x.deltaRows = fmt.Sprintf("(SELECT * FROM %s s WHERE NOT %s)", x.deltaRows, newer)
	}
	return err
}

// newest is the delta's newest rows for each value of the expressions.
func (x *write) newest(by []string) string {
	var order []string
	if x.Delta.Cursor != nil {
		order = append(order, "s."+sqltext.Ident(x.Delta.Cursor.Column)+" DESC NULLS LAST")
	}
	if x.Delta.Step.Kind == project.Files { // each file is one COPY, so the command id counts them
		order = append(order, "s.cmin::text::bigint DESC")
	}
	return fmt.Sprintf(`(SELECT %s FROM (SELECT *, rank() OVER (PARTITION BY %s ORDER BY %s) AS "nightload rank" FROM %s s) s WHERE "nightload rank" = 1)`,
		sqltext.List("", x.Delta.Names()), strings.Join(by, ", "), strings.Join(order, ", "), x.delta.Table().SQL())
}

// checkSiblings stops where it matters whether a filter such as kind = 'billing'
// picks one of a key's rows or judges the newest. A table without any key is taken for a log of versions.
func (x *write) checkSiblings(ctx context.Context) error {
	if len(x.doubtful) == 0 {
		return nil
	}
	var keys [2]string
	for i, by := range [][]string{append(slices.Clone(x.versionsBy), sqltext.List("s.", x.doubtful)), x.versionsBy} {
		rows, err := x.rowsSQL(ctx, map[sqltext.Name]string{x.delta.Table(): x.newest(by)})
		if err != nil {
			return err
		}
		keys[i] = fmt.Sprintf("SELECT ROW(%s)::text FROM (%s) r", sqltext.List("", x.Key), rows)
	}
	lost, err := pg.Values[string](ctx, x.side, keys[0]+" EXCEPT "+keys[1]+" LIMIT 1")
	if err != nil || len(lost) == 0 {
		return err
	}
	columns := strings.Join(slices.Compact(slices.Sorted(slices.Values(x.doubtful))), `", "`)
	problem := fmt.Sprintf("the file leaves out the newest row of key (%s) = %s, but not an older one", strings.Join(x.Key, ", "), lost[0])
	fix := fmt.Sprintf(`if rows that differ in "%s" are not versions of each other, add -- @siblings = ["%[1]s"]`, columns)
	if x.Delta.Exhaustive && len(x.Delta.Uniques) == 0 {
		x.Detail["note"] = problem + ", so the key is left out; " + fix
		return nil
	}
	return x.Step.Errorf("%s: %s; if they are, so that the key is to be left out, add -- @siblings = []", problem, fix)
}
