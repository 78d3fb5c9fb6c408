package warehouse

import (
	"context"
	"fmt"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/sqltext"
)

// explain places a failed write's error in its file. The server names neither
// the row nor the column of a value that it cannot convert, so they are found
// by running the file on halves of the staging table.
func (x *write) explain(ctx context.Context, err error) error {
	err = pg.Locate(err, x.query, advice)
	code := pg.Code(err)
	lostCode := code == "XX000" && x.Table.Placement != "" // Citus does not pass on the code of a worker's COPY
	if !strings.HasPrefix(code, "22") && !lostCode || len(x.Extracts) == 0 {
		return err
	}
	e := x.Extracts[0]
	if x.delta != nil {
		e, x.deltaRows = x.delta, x.delta.Table().SQL()
	}
	slice := func(from, count int64) string {
		return fmt.Sprintf("(SELECT * FROM %s OFFSET %d LIMIT %d)", e.Table().SQL(), from, count)
	}
	fails := func(columns []string, from, count int64) bool {
		x.main.Rollback(ctx)
		x.driven, x.standIns = true, nil
		rows, _ := x.rowsSQL(ctx, map[sqltext.Name]string{e.Table(): slice(from, count)})
		got := pg.Code(x.main.Exec(ctx, fmt.Sprintf(`BEGIN; CREATE TEMP TABLE "nightload trial" AS SELECT %[1]s FROM %[2]s WITH NO DATA;
			INSERT INTO pg_temp."nightload trial" SELECT %[1]s FROM (%[3]s) r`, sqltext.List("", columns), x.Table.Name.SQL(), rows)))
		return got == code || lostCode && strings.HasPrefix(got, "22")
	}
	from, count := int64(0), e.Rows
	for count > 1 {
		if half := count / 2; fails(x.columns, from, half) {
			count = half
		} else {
			from, count = from+half, count-half
		}
	}
	if !fails(x.columns, from, 1) || fails(x.columns, 0, 0) { // no one row is to blame
		return err
	}
	var columns []string
	for _, name := range x.columns {
		if fails([]string{name}, from, 1) {
			columns = append(columns, name)
		}
	}
	x.main.Rollback(ctx)
	row, rowErr := pg.Value[string](ctx, x.main, "SELECT left(row_to_json(s.*)::text, 300) FROM "+slice(from, 1)+" s")
	if rowErr != nil {
		return err
	}
	where := "at"
	if len(columns) > 0 && (len(columns) < len(x.columns) || len(columns) == 1) {
		where = "in column " + strings.Join(columns, ", ") + ", from"
	}
	return fmt.Errorf("%w\n  It is %s this row of %s: %s", err, where, e.Table(), row)
}
