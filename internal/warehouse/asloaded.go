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
// while its source rows are those that it was loaded from and it finds no match
// that it missed then. Nothing in the diff may touch a settled key.
func (x *write) keepLoadedValues(ctx context.Context) error {
	if x.Step.Lookups != project.AsLoaded || len(x.scans) == 0 {
		return nil
	}
	main, step := x.scans[0], sqltext.Literal(x.Step.Name)
	from := main.table.SQL()
	if x.delta != nil {
		from = x.deltaRows
	}
	keys, _, err := x.workTable(ctx, "loaded", fmt.Sprintf(`AS
		SELECT *, %s AS "nightload key", false AS "nightload settled", 0::bigint AS "nightload unmatched" FROM (
			SELECT %s, etl.row_hash(ROW(array_agg("nightload hash" ORDER BY "nightload hash"))) AS "nightload source"
			FROM (SELECT %s, %s AS "nightload hash" FROM %s s) s GROUP BY %[2]s) k`,
		rowHash("k", x.traced), sqltext.List("", x.traced), x.keyList(main), rowHash("s", x.columnsRead()), from))
	if err != nil {
		return err
	}
	match, err := x.matcher(ctx, keys, x.traced)
	if err == nil {
		err = x.findUnmatched(ctx, keys, match)
	}
	if err != nil {
		return err
	}
	if x.diff != "" && !x.Edited {
		err := x.side.Exec(ctx, fmt.Sprintf(`UPDATE %s k SET "nightload settled" = true, "nightload unmatched" = r.unmatched FROM etl.row_source r
			WHERE r.step = %s AND r.key_hash = k."nightload key" AND r.source_hash = k."nightload source" AND r.unmatched & ~k."nightload unmatched" = 0
				AND EXISTS (SELECT 1 FROM %s t WHERE %s AND %s)`, keys, step, x.stored, match("t", "k"), x.live()))
		if err != nil {
			return err
		}
		// Each session changes only the diff rows that it goes on to read.
		settled := fmt.Sprintf(`DELETE FROM %s d USING %s k WHERE %s AND "nightload settled" AND `, x.diff, keys, match("d", "k"))
		if err := x.side.Exec(ctx, settled+arriving); err != nil {
			return err
		}
		if err := x.main.Exec(ctx, settled+leaving); err != nil {
			return err
		}
	}
	if x.Unmatched, err = pg.Value[bool](ctx, x.side, `SELECT EXISTS (SELECT 1 FROM `+keys+` WHERE "nightload unmatched" <> 0)`); err != nil {
		return err
	}
	return x.main.Exec(ctx, fmt.Sprintf(`
		INSERT INTO etl.row_source SELECT %s, "nightload key", "nightload source", "nightload unmatched" FROM %s WHERE NOT "nightload settled"
		ON CONFLICT (step, key_hash) DO UPDATE SET source_hash = excluded.source_hash, unmatched = excluded.unmatched`, step, keys))
}

// columnsRead are the cursor and the staging columns that the file may read. A change in any other is none to it.
func (x *write) columnsRead() []string {
	shape := x.shape(x.scans[0].table)
	return slices.DeleteFunc(shape.Names(), func(name string) bool {
		named := slices.ContainsFunc(x.Step.File.Code, func(t sqltext.Token) bool { return t.IsName() && t.Name() == name })
		return !x.wholeRow && !named && !slices.Contains(x.columns, name) && !slices.Contains(x.tested, name) && (shape.Cursor == nil || shape.Cursor.Column != name)
	})
}

// findUnmatched sets a key's bit for each lookup in which it found no match: all
// if it has no row, and otherwise those whose emptying leaves one of its rows the same.
func (x *write) findUnmatched(ctx context.Context, keys string, match func(a, b string) string) error {
	mark := func(bits int64, condition string) error {
		return x.side.Exec(ctx, fmt.Sprintf(`UPDATE %s k SET "nightload unmatched" = "nightload unmatched" | (%d) WHERE %s`, keys, bits, condition))
	}
	if err := mark(-1, fmt.Sprintf("NOT EXISTS (SELECT 1 FROM %s n WHERE %s)", x.fresh, match("n", "k"))); err != nil {
		return err
	}
	var named []sqltext.Name
	for _, r := range x.Step.Refs.Tables {
		if r.Name != x.scans[0].table && !slices.Contains(named, r.Name) {
			named = append(named, r.Name)
		}
	}
	for i, table := range named {
		empty, err := x.standIn(ctx, table, "false")
		if err != nil {
			return err
		}
		rows, err := x.rowsSQL(ctx, map[sqltext.Name]string{table: empty})
		if err != nil {
			return err
		}
		without, _, err := x.materialize(ctx, fmt.Sprint("without", i), rows)
		if err != nil {
			return err
		}
		err = mark(1<<(i%62), fmt.Sprintf("EXISTS (SELECT 1 FROM %s n JOIN %s w ON %s = %s WHERE %s)",
			x.fresh, without, digest("n", x.compared()), digest("w", x.compared()), match("n", "k")))
		if err != nil {
			return err
		}
	}
	// What a function reads cannot be emptied. There, a computed column that is NULL counts as no match.
	if !slices.ContainsFunc(x.Inputs.Tables, func(t sqltext.Name) bool { return t != x.scans[0].table && !slices.Contains(named, t) }) {
		return nil
	}
	for i, name := range fieldNames(x.fields) {
		if _, passed := x.origins[name]; !passed {
			if err := mark(1<<((len(named)+i)%62), fmt.Sprintf("EXISTS (SELECT 1 FROM %s n WHERE %s AND num_nulls(n.%s) = 1)", x.fresh, match("n", "k"), sqltext.Ident(name))); err != nil {
				return err
			}
		}
	}
	return nil
}
