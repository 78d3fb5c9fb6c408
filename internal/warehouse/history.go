package warehouse

import (
	"context"
	"fmt"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// closeVersions dates each change of a history table, and ends the versions
// that it replaces. A change is dated by its cursor where that is a past time
// later than the key's last change, and otherwise by the load, so versions
// never overlap whatever the source's clock did.
func (x *write) closeVersions(ctx context.Context) error {
	if !x.Changed() {
		return nil
	}
	defer x.Detail.Time("close_versions")()
	match, err := x.matcher(ctx, x.diff, x.Identity)
	if err != nil {
		return err
	}
	dated := "now()"
	if x.version != "" && x.Delta.Cursor != nil && x.Delta.Cursor.IsTime() {
		dated = fmt.Sprintf("CASE WHEN %s AND %s <= now() THEN %[2]s ELSE now() END", arriving, sqltext.Ident(x.version))
	}
	table, key := x.Table.Name.SQL(), sqltext.List("t.", x.Identity)
	// Each session changes only the diff rows that it goes on to read, so neither waits for the other.
	for _, part := range []struct {
		on   *pg.Conn
		rows string
	}{{x.side, arriving}, {x.main, leaving}} {
		err := part.on.Exec(ctx, fmt.Sprintf(`
			UPDATE %[1]s SET valid_from = (%[3]s)::%[2]s WHERE %[7]s;
			UPDATE %[1]s d SET valid_from = greatest(now(), t."nightload last" + interval '1 microsecond')
			FROM (SELECT %[4]s, max(greatest(t.valid_from, t.valid_to)) AS "nightload last" FROM %[5]s t
				WHERE EXISTS (SELECT FROM %[1]s d WHERE %[6]s AND %[7]s) GROUP BY %[4]s) t
			WHERE %[6]s AND %[7]s AND d.valid_from <= t."nightload last"`,
			x.diff, x.Table.Column(validFrom).Type, dated, key, table, match("t", "d"), part.rows))
		if err != nil {
			return err
		}
	}
	set := "valid_to = d.valid_from"
	if x.Step.Deletes == project.Mark {
		set += fmt.Sprintf(", %s = CASE WHEN %s = %s THEN d.valid_from END", deletedAt, op, opGone)
	}
	return x.main.Exec(ctx, fmt.Sprintf("UPDATE %s t SET %s FROM %s d WHERE %s", table, set, x.diff, atAddress))
}
