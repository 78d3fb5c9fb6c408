package warehouse

import (
	"context"
	"fmt"
	"slices"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// keepLoadedValues implements @lookups = "as_loaded". A stored key is settled
// while its source rows are those that it was loaded from, and then nothing in
// the diff may touch it. A key that found no match is not recorded, so it is
// evaluated again whenever it is read.
func (x *write) keepLoadedValues(ctx context.Context) error {
	if x.Step.Lookups != project.AsLoaded || len(x.scans) == 0 {
		return nil
	}
	main, step := x.scans[0], sqltext.Literal(x.Step.Name)
	from, key := main.table.SQL(), sqltext.List("", x.traced)
	if x.delta != nil {
		from = x.deltaRows
	}
	keys, _, err := x.workTable(ctx, "loaded", fmt.Sprintf(`AS
		SELECT *, %s AS "nightload key", false AS "nightload settled", true AS "nightload matched" FROM (
			SELECT %s, etl.row_hash(ROW(array_agg("nightload hash" ORDER BY "nightload hash"))) AS "nightload source"
			FROM (SELECT %s, etl.row_hash(s.*) AS "nightload hash" FROM %s s) s GROUP BY %[2]s) k`,
		rowHash("k", x.traced), key, x.keyList(main), from))
	if err != nil {
		return err
	}
	match, err := x.matcher(ctx, keys, x.traced)
	if err != nil {
		return err
	}
	if x.diff != "" && !x.Edited {
		err := x.side.Exec(ctx, fmt.Sprintf(`UPDATE %s k SET "nightload settled" = true
			WHERE EXISTS (SELECT FROM etl.row_source r WHERE r.step = %s AND r.key_hash = k."nightload key" AND r.source_hash = k."nightload source")
				AND EXISTS (SELECT FROM %s t WHERE %s AND %s)`, keys, step, x.Table.Name.SQL(), match("t", "k"), x.live()))
		if err != nil {
			return err
		}
		// Rows that arrive are read by the second session, which sees only its own deletes; rows that leave only by the first.
		settled := fmt.Sprintf(`DELETE FROM %s d USING %s k WHERE %s AND "nightload settled" AND `, x.diff, keys, match("d", "k"))
		if err := x.side.Exec(ctx, settled+arriving); err != nil {
			return err
		}
		if err := x.main.Exec(ctx, settled+leaving); err != nil {
			return err
		}
	}
	if err := x.findUnmatched(ctx, keys, match); err != nil {
		return err
	}
	if x.Unmatched, err = pg.Value[bool](ctx, x.side, `SELECT EXISTS (SELECT FROM `+keys+` WHERE NOT "nightload settled" AND NOT "nightload matched")`); err != nil {
		return err
	}
	return x.main.Exec(ctx, fmt.Sprintf(`
		DELETE FROM etl.row_source r USING %[1]s WHERE r.step = %[2]s AND r.key_hash = "nightload key" AND NOT "nightload settled";
		INSERT INTO etl.row_source SELECT %[2]s, "nightload key", "nightload source" FROM %[1]s WHERE NOT "nightload settled" AND "nightload matched"`, keys, step))
}

// findUnmatched marks the keys that found no match: those with no row, and
// those with a row that comes out the same when a looked-up table is empty.
func (x *write) findUnmatched(ctx context.Context, keys string, match func(a, b string) string) error {
	unmatched := `UPDATE ` + keys + ` k SET "nightload matched" = false WHERE NOT "nightload settled" AND `
	if err := x.side.Exec(ctx, unmatched+fmt.Sprintf("NOT EXISTS (SELECT FROM %s n WHERE %s)", x.fresh, match("n", "k"))); err != nil {
		return err
	}
	var named []sqltext.Name
	for _, r := range x.Step.Refs.Tables {
		if r.Name != x.scans[0].table && !slices.Contains(named, r.Name) {
			named = append(named, r.Name)
		}
	}
	for i, table := range named {
		rows, err := x.rowsSQL(ctx, map[sqltext.Name]string{table: "SELECT * FROM " + table.SQL() + " WHERE false"})
		if err != nil {
			return err
		}
		without, _, err := x.materialize(ctx, fmt.Sprint("without", i), rows)
		if err != nil {
			return err
		}
		err = x.side.Exec(ctx, unmatched+fmt.Sprintf("EXISTS (SELECT FROM %s n JOIN %s w ON %s = %s WHERE %s)",
			x.fresh, without, digest("n", x.compared()), digest("w", x.compared()), match("n", "k")))
		if err != nil {
			return err
		}
	}
	// What a function reads cannot be emptied. There, a computed column that is NULL counts as no match.
	computed := slices.DeleteFunc(fieldNames(x.fields), func(name string) bool { _, passed := x.origins[name]; return passed })
	indirect := slices.ContainsFunc(x.Inputs.Tables, func(t sqltext.Name) bool { return t != x.scans[0].table && !slices.Contains(named, t) })
	if !indirect || len(computed) == 0 {
		return nil
	}
	return x.side.Exec(ctx, unmatched+fmt.Sprintf("EXISTS (SELECT FROM %s n WHERE %s AND num_nulls(%s) > 0)", x.fresh, match("n", "k"), sqltext.List("n.", computed)))
}
