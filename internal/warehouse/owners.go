package warehouse

import (
	"context"
	"fmt"

	"nightload/internal/sqltext"
)

// Owners keeps the rows that one set of parameter values loaded from being
// removed by a load with another, as when each year is loaded by itself.
type Owners struct {
	Current string
	// Earlier loaded the rows from before there were two.
	Earlier string
}

// rowHash is a lasting hash of some columns of a row.
func rowHash(alias string, columns []string) string {
	return fmt.Sprintf("(SELECT etl.row_hash(r.*) FROM (SELECT %s) r)", sqltext.List(alias+".", columns))
}

func (x *write) ownerHash(alias string) string {
	if x.Identity != nil {
		return rowHash(alias, x.Identity)
	}
	return rowHash(alias, x.compared())
}

// owned is the condition that this load's parameter values loaded a row.
func (x *write) owned(alias string) string {
	if x.Owners == nil {
		return "true"
	}
	return fmt.Sprintf("EXISTS (SELECT FROM etl.row_owner o WHERE o.step = %s AND o.key_hash = %s AND o.owner = %s)",
		sqltext.Literal(x.Step.Name), x.ownerHash(alias), sqltext.Literal(x.Owners.Current))
}

// keepOthersRows claims the file's rows, and takes the others' rows out of those that leave.
func (x *write) keepOthersRows(ctx context.Context) error {
	if x.Owners == nil {
		return nil
	}
	step := sqltext.Literal(x.Step.Name)
	sql := fmt.Sprintf(`
		INSERT INTO etl.row_owner SELECT DISTINCT %[1]s, %[2]s, %[3]s FROM %[4]s t WHERE NOT EXISTS (SELECT FROM etl.row_owner WHERE step = %[1]s);
		INSERT INTO etl.row_owner AS o SELECT DISTINCT %[1]s, %[2]s, %[5]s FROM %[6]s t
		ON CONFLICT (step, key_hash) DO UPDATE SET owner = excluded.owner WHERE o.owner <> excluded.owner`,
		step, x.ownerHash("t"), sqltext.Literal(x.Owners.Earlier), x.stored, sqltext.Literal(x.Owners.Current), x.fresh)
	if x.diff != "" {
		sql += fmt.Sprintf("; DELETE FROM %s d WHERE %s AND NOT %s", x.diff, leaving, x.owned("d"))
	}
	return x.main.Exec(ctx, sql)
}
