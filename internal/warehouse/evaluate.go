package warehouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

// evaluate sets x.fresh to the file's rows, one per identity.
func (x *write) evaluate(ctx context.Context) error {
	defer x.Detail.Time("evaluate")()
	distinct := x.distinct || x.Identity == nil
	if err := x.hide(ctx); err != nil {
		return err
	}
	if x.delta != nil {
		if err := x.chooseVersions(ctx); err != nil {
			return err
		}
		distinct = distinct || x.single && x.versionsBy != nil && !x.RepeatedKeys && source.Contains(x.Identity, x.Key)
	}
	if err := x.refuseRounding(ctx); err != nil {
		return err
	}
	rows, err := x.rowsSQL(ctx, nil)
	if err != nil {
		return err
	}
	// A query that reads other tables must not be left to run while the table is
	// locked: on a second session it could wait for the first, unseen by the server.
	if x.exact && x.Table.Placement == "" && distinct && x.single && len(x.Inputs.Tables) == 1 && len(x.staged) == 1 && x.Unstable() == "" && x.deltaIsStaging() {
		x.fresh = "(" + rows + ")"
		return nil
	}
	var count int64
	if x.fresh, count, err = x.materialize(ctx, "new", rows); err != nil {
		return err
	}
	if x.delta == nil {
		x.Read = count
	}
	if err := x.sample(ctx, x.fresh, count, slices.Concat(x.Identity, x.Key, x.columns)[:1]); err != nil || distinct {
		return err
	}
	return x.dropDuplicates(ctx)
}

func (x *write) deltaIsStaging() bool { return x.delta == nil || x.deltaRows == x.delta.Table().SQL() }

// fileSQL is the file's query over the rows that count. It reads instead[table] in place of a table.
func (x *write) fileSQL(instead map[sqltext.Name]string) (string, error) {
	items := map[sqltext.Name]string{}
	if !x.deltaIsStaging() {
		items[x.delta.Table()] = x.deltaRows
	}
	maps.Copy(items, x.standIns)
	maps.Copy(items, instead)
	q, err := x.Step.Query(x.Params, substitutions(x.Step, items)...)
	return q.Text, err
}

// rowsSQL is fileSQL with its columns on their way to the table's types.
func (x *write) rowsSQL(ctx context.Context, instead map[sqltext.Name]string) (string, error) {
	query, err := x.fileSQL(instead)
	if err != nil {
		return "", err
	}
	values := make([]string, len(x.columns))
	for i, name := range x.columns {
		values[i] = x.value("f", name) + " AS " + sqltext.Ident(name)
	}
	sql := fmt.Sprintf("SELECT %s FROM (%s\n) f", strings.Join(values, ", "), query)
	if x.Only != nil {
		sql += " WHERE " + x.onlyKeys("f")
	}
	if x.partial() && !x.driven { // for other keys, the file would be seeing no staging rows by mistake
		keys := x.stagedKeys(x.scans, "")
		match, err := x.matcher(ctx, keys, x.traced)
		var typed []string
		for _, name := range x.traced {
			typed = append(typed, fmt.Sprintf("f.%s::%s AS %[1]s", sqltext.Ident(name), x.keyType(name)))
		}
		return fmt.Sprintf("%s, LATERAL (SELECT %s) t WHERE EXISTS (SELECT 1 FROM %s k WHERE %s)", sql, strings.Join(typed, ", "), keys, match("t", "k")), err
	}
	return sql, nil
}

func substitutions(step *project.Step, items map[sqltext.Name]string) (edits []sqltext.Edit) {
	for table, item := range items {
		edits = append(edits, step.File.Substitute(table, item)...)
	}
	return edits
}

// standIn is a FROM item with those rows t of a table that meet a condition. For
// a file that groups it is a copy, as GROUP BY may lean on the table's primary key.
func (x *write) standIn(ctx context.Context, name sqltext.Name, condition string) (string, error) {
	rows := fmt.Sprintf("SELECT * FROM %s t WHERE %s", name.SQL(), condition)
	table, err := LoadTable(ctx, x.side, name)
	if err != nil || table == nil || len(table.Uniques) == 0 || !table.Uniques[0].Primary || !x.Step.Refs.Groups {
		return "(" + rows + ")", err
	}
	copied, _, err := x.workTable(ctx, sqltext.Digest(x.Step.Name, rows)[:8], "AS "+rows)
	if err != nil {
		return "", err
	}
	return copied, x.side.Exec(ctx, fmt.Sprintf("ALTER TABLE %s ADD PRIMARY KEY (%s)", copied, sqltext.List("", table.Uniques[0].Columns)))
}

// materialize stores rows in a work table that has the table's own types.
func (x *write) materialize(ctx context.Context, purpose, rows string) (name string, count int64, err error) {
	if x.exact {
		return x.placedTable(ctx, purpose, rows)
	}
	name, _, err = x.placedTable(ctx, purpose, fmt.Sprintf("SELECT %s FROM %s LIMIT 0", sqltext.List("", x.columns), x.Table.Name.SQL()))
	if err == nil {
		count, err = x.side.Count(ctx, "INSERT INTO "+name+" "+rows)
	}
	return name, count, err
}

func repeats(ctx context.Context, c *pg.Conn, rows string, key []string) (bool, error) {
	// count(*) rather than EXISTS, whose hope of stopping early picks a sort over a hash.
	return pg.Value[bool](ctx, c, fmt.Sprintf("SELECT count(*) > 0 FROM (SELECT 1 FROM %s r GROUP BY %s HAVING count(*) > 1) r", rows, sqltext.List("", key)))
}

// digest identifies a row by its values' text, which every type has.
func digest(alias string, columns []string) string {
	return "sha256(textsend(ROW(" + sqltext.List(alias+".", columns) + ")::text))"
}

// dropDuplicates leaves one row per identity in x.fresh: the newest, or one of several alike.
func (x *write) dropDuplicates(ctx context.Context) error {
	if found, err := repeats(ctx, x.side, x.fresh, x.Identity); err != nil || !found {
		return err
	}
	identity, age := sqltext.List("", x.Identity), "1"
	if order := sqltext.Ident(x.version); x.version != "" {
		if x.Delta.Cursor == nil {
			order = source.FileOrderSQL(order)
		}
		age = fmt.Sprintf("rank() OVER (PARTITION BY %s ORDER BY %s DESC NULLS LAST)", identity, order)
	}
	once, count, err := x.placedTable(ctx, "once", fmt.Sprintf(`SELECT %s FROM (
		SELECT *, %s AS "nightload age", row_number() OVER (PARTITION BY %s, %s) AS "nightload copy" FROM %s n) n
		WHERE "nightload age" = 1 AND "nightload copy" = 1`, sqltext.List("", x.columns), age, identity, digest("n", x.compared()), x.fresh))
	if x.fresh = once; err == nil {
		err = x.sample(ctx, once, count, x.Identity[:1])
	}
	if err != nil {
		return err
	}
	keys, err := pg.Values[string](ctx, x.side, fmt.Sprintf("SELECT ROW(%[1]s)::text FROM %[2]s GROUP BY %[1]s HAVING count(*) > 1 ORDER BY %[1]s LIMIT 5", identity, x.fresh))
	if err != nil || len(keys) == 0 {
		return err
	}
	return x.Step.Errorf("different rows have the key (%s) = %s, and none of them is newer: widen the key, fix the source, or have the file choose one",
		strings.Join(x.Identity, ", "), strings.Join(keys, ", "))
}
