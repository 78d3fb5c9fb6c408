package warehouse

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// pairByIdentity finds the new and changed rows, and returns the condition
// that the file does not give stored row t.
func (x *write) pairByIdentity(ctx context.Context) (notGiven string, err error) {
	match, err := x.matcher(ctx, x.fresh, x.Identity)
	if err != nil {
		return "", err
	}
	stored := x.storedRows(match("t", "n") + " AND " + x.current() + " AND " + x.confined())
	x.diff, _, err = x.placedTable(ctx, "diff", fmt.Sprintf(`
		SELECT CASE WHEN t.ctid IS NULL THEN %s ELSE %s END::"char" AS %s, %s, %s
		FROM %s n LEFT JOIN %s
		WHERE t.ctid IS NULL OR %s`,
		opInsert, opUpdate, op, x.address(), "n.*"+x.dated("n"), x.fresh, stored, x.differ()))
	return fmt.Sprintf("NOT EXISTS (SELECT 1 FROM %s n WHERE %s)", x.fresh, match("t", "n")), err
}

// plainEquality matches the types whose equal values are the same value.
var plainEquality = regexp.MustCompile(`^(smallint|integer|bigint|boolean|date|uuid|bytea|timestamp.* zone|numeric\(.*\))$`)

// differ is the condition that new row n is not stored row t. Most types are
// compared as stored bytes, which tells 1.0 from 1.00 and works for json.
func (x *write) differ() string {
	var conditions, others []string
	for _, name := range x.compared() {
		switch column := x.Table.Column(name); {
		case plainEquality.MatchString(column.Type):
			conditions = append(conditions, fmt.Sprintf("n.%s IS DISTINCT FROM t.%[1]s", sqltext.Ident(name)))
		case column.Bare == "text" || column.Bare == "character varying":
			conditions = append(conditions, fmt.Sprintf(`n.%s COLLATE "C" IS DISTINCT FROM t.%[1]s`, sqltext.Ident(name)))
		default:
			others = append(others, name)
		}
	}
	if len(others) > 0 {
		conditions = append(conditions, fmt.Sprintf("NOT record_image_eq(ROW(%s), ROW(%s))", sqltext.List("n.", others), sqltext.List("t.", others)))
	}
	return strings.Join(conditions, " OR ")
}

// neighbours is the condition that stored row t lies among the delta's ids, if
// those lie close together, as new rows and backfills do. Otherwise it is empty.
func (x *write) neighbours(ctx context.Context) (string, error) {
	if x.Identity == nil || x.Read <= 1000 || !x.partial() {
		return "", nil
	}
	first := x.Table.Column(x.Identity[0])
	if !first.NotNull || first.Type != "bigint" && first.Type != "integer" {
		return "", nil
	}
	bounds, err := pg.Value[[]int64](ctx, x.side, fmt.Sprintf("SELECT ARRAY[coalesce(min(%s), 0), coalesce(max(%[1]s), 0)]::bigint[] FROM %s n", sqltext.Ident(first.Name), x.fresh))
	if err != nil || float64(bounds[1])-float64(bounds[0]) > 4*float64(x.Read) {
		return "", err
	}
	return fmt.Sprintf("t.%s BETWEEN %d AND %d", sqltext.Ident(first.Name), bounds[0], bounds[1]), nil
}

// onlyInserts reports whether every row of the delta is new and nothing can leave, so that there is nothing to compare.
func (x *write) onlyInserts(ctx context.Context) (bool, error) {
	if x.near == "" || !x.oneToOne || !x.tracesIdentity() || x.Mode != project.Merge || x.ReadKeys != nil || len(x.Followers) > 0 && !x.Chunked {
		return false, nil
	}
	match, err := x.matcher(ctx, x.fresh, x.Identity)
	if err != nil {
		return false, err
	}
	none := func(rows string) string {
		return fmt.Sprintf("NOT EXISTS (SELECT 1 FROM %s t JOIN %s n ON %s WHERE %s AND %s)", x.stored, rows, match("t", "n"), x.near, x.confined())
	}
	if x.Table.Placement != "" {
		return pg.Value[bool](ctx, x.main, "SELECT "+none(x.fresh))
	}
	return pg.Value[bool](ctx, x.main, "SELECT "+none("(SELECT * FROM "+x.fresh+" n LIMIT 20)")+" AND "+none(x.fresh)) // the first few mostly settle it
}

// storedRows is the table as t, joined on a condition, in the way that costs what
// the delta does. Left to itself the planner scans the whole table for a delta of 1%.
func (x *write) storedRows(on string) string {
	table := x.stored
	switch {
	case x.near != "":
		return table + " t ON " + on + " AND " + x.near
	case x.Read <= 1000 || x.Table.Placement != "" || !x.partial() || float64(x.Read) > x.Table.Rows/10 || x.Mode == project.History || strings.Contains(on, "ARRAY["):
		return table + " t ON " + on
	}
	return fmt.Sprintf("LATERAL (SELECT t.tableoid, t.ctid, t.* FROM %s t WHERE %s LIMIT 1) t ON true", table, on)
}

// pairByValue compares rows that have no identity. The nth copy of a new row
// pairs with the nth copy of a stored one, so many rows under one key cost a sort and not a product.
func (x *write) pairByValue(ctx context.Context, scope, scopeOp string) (err error) {
	by := `"nightload digest"`
	if column := x.Table.DistributedBy; column != "" {
		by += ", " + sqltext.Ident(column)
	}
	number := "row_number() OVER (PARTITION BY " + by + ")"
	if x.Table.Placement != "" { // the copies of a row share an address, so they are replaced together
		number += " + count(*) OVER (PARTITION BY " + by + ") * 4294967296"
	}
	x.diff, _, err = x.placedTable(ctx, "diff", fmt.Sprintf(`
		SELECT CASE WHEN t."nightload tid" IS NULL THEN %[1]s ELSE %[2]s END::"char" AS %[3]s, %[4]s, %[5]s
		FROM (SELECT *, %[12]s AS "nightload copy" FROM (SELECT %[6]s AS "nightload digest", n.* FROM %[7]s n) n) n
		FULL JOIN (SELECT *, %[12]s AS "nightload copy" FROM (SELECT %[8]s AS "nightload digest", %[13]s, %[9]s FROM %[10]s t WHERE %[11]s) t) t
		USING (%[14]s, "nightload copy")
		WHERE n."nightload copy" IS NULL OR t."nightload copy" IS NULL`,
		opInsert, scopeOp, op, addressColumns, sqltext.Each(x.columns, "coalesce(n.%[1]s, t.%[1]s) AS %[1]s", ", "), digest("n", x.compared()), x.fresh,
		digest("t", x.compared()), sqltext.List("t.", x.columns), x.stored, scope+" AND "+x.confined(), number, x.address(), by))
	return err
}
