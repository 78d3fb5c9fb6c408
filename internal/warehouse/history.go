package warehouse

import (
	"context"
	"fmt"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// A change of a history table is dated by its cursor where that is a past time
// later than the key's last change, and otherwise by the load, so versions never
// overlap whatever the source's clock did.

// dated selects the date of a new row n's change, or with an empty alias that of a row that leaves. Only a history table has one.
func (x *write) dated(alias string) string {
	if x.Mode != project.History {
		return ""
	}
	date := "now()"
	if alias != "" && x.version != "" && x.Delta.Cursor != nil && x.Delta.Cursor.IsTime() {
		date = fmt.Sprintf("least(%s.%s, now())", alias, sqltext.Ident(x.version))
	}
	return fmt.Sprintf(", %s::%s AS %s", date, x.Table.Column(validFrom).Type, validFrom)
}

// closeVersions moves each change past its key's last, and ends the version that it replaces.
func (x *write) closeVersions(ctx context.Context) error {
	if !x.Changed() {
		return nil
	}
	defer x.Detail.Time("close_versions")()
	match, err := x.matcher(ctx, x.diff, x.Identity)
	if err != nil {
		return err
	}
	table, key := x.Table.Name.SQL(), sqltext.List("t.", x.Identity)
	// Each session changes only the diff rows that it goes on to read, so neither waits for the other.
	for _, part := range []struct {
		on   *pg.Conn
		rows string
	}{{x.side, arriving}, {x.main, leaving}} {
		err := part.on.Exec(ctx, fmt.Sprintf(`
			UPDATE %[1]s d SET valid_from = t."nightload next" FROM (
				SELECT %[3]s, %[7]s::%[2]s AS "nightload last", greatest(now(), %[7]s + interval '1 microsecond')::%[2]s AS "nightload next"
				FROM %[4]s t WHERE EXISTS (SELECT 1 FROM %[1]s d WHERE %[5]s AND %[6]s) GROUP BY %[3]s) t
			WHERE %[5]s AND %[6]s AND d.valid_from <= t."nightload last"`,
			x.diff, x.Table.Column(validFrom).Type, key, table, match("t", "d"), part.rows, "max(greatest(t.valid_from, t.valid_to))"))
		if err != nil {
			return err
		}
	}
	set := "valid_to = d.valid_from"
	if x.Step.Deletes == project.Mark {
		set += fmt.Sprintf(", %s = CASE WHEN %s = %s THEN d.valid_from END", deletedAt, op, opGone)
	}
	return x.main.Exec(ctx, fmt.Sprintf("UPDATE %s t SET %s FROM %s d WHERE %s", table, set, x.diff, x.atAddress("t")))
}
