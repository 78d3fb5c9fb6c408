package warehouse

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

// apply makes the changes that compare found.
func (x *write) apply(ctx context.Context) (err error) {
	steps := []func(context.Context) error{x.remove, x.update, x.insert}
	switch {
	case x.Mode == project.History:
		steps = []func(context.Context) error{x.closeVersions, x.insert}
	case x.refersToItself(): // a row may come to refer to a new one, or stop referring to one that leaves
		slices.Reverse(steps)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if x.Inserted+x.Updated > 0 {
		x.HasRows = true
	} else if x.Removed > 0 {
		x.HasRows, err = x.hasRows(ctx)
	}
	return err
}

// updatesInPlace reports whether a changed row keeps its place, rather than being deleted and inserted.
func (x *write) updatesInPlace() bool { return x.InPlace != "" }

func (x *write) remove(ctx context.Context) error {
	deleted := []string{opDrop, opGone}
	if x.Step.Deletes == project.Mark {
		deleted = deleted[:1]
	}
	if x.Removed > 0 {
		if err := x.protectChildren(ctx, op+" IN ("+strings.Join(deleted, ", ")+")"); err != nil {
			return err
		}
	}
	if !x.updatesInPlace() && x.Updated > 0 {
		deleted = append(deleted, opUpdate)
	} else if x.Removed == 0 {
		return nil
	}
	defer x.Detail.Time("delete")()
	sql := x.deleteSQL(op + " IN (" + strings.Join(deleted, ", ") + ")")
	if x.Step.Deletes == project.Mark {
		sql += fmt.Sprintf("; UPDATE %s t SET %s = now() FROM %s d WHERE %s AND %s = %s", x.Table.Name.SQL(), deletedAt, x.diff, x.atAddress("t"), op, opGone)
	}
	return x.main.Exec(ctx, sql)
}

func (x *write) update(ctx context.Context) error {
	if !x.updatesInPlace() || x.Updated == 0 {
		return nil
	}
	defer x.Detail.Time("update")()
	x.Detail["in_place"] = x.InPlace
	columns := slices.DeleteFunc(slices.Clone(x.columns), func(name string) bool {
		return x.Table.Column(name).Always && slices.Contains(x.Identity, name)
	})
	defer x.Progress(x.Updated)
	sql := fmt.Sprintf("UPDATE %s t SET %s FROM %s d WHERE %s AND %s = %s",
		x.Table.Name.SQL(), sqltext.Each(columns, "%[1]s = d.%[1]s", ", "), x.diff, x.atAddress("t"), op, opUpdate)
	err := x.main.Exec(ctx, "SAVEPOINT updating; "+sql)
	if pg.Code(err) != pg.UniqueViolation {
		return err
	}
	// A unique index is checked row by row, so two rows cannot trade values while it is there.
	if x.main.Exec(ctx, "ROLLBACK TO updating") != nil {
		return err
	}
	objects, _ := x.rebuildables(ctx, nil)
	rebuild, dropErr := x.drop(ctx, slices.DeleteFunc(objects, func(o rebuildable) bool { return !o.Enforces || o.Parent != "" }), "rows traded unique values")
	if dropErr != nil || rebuild == "" {
		return err
	}
	return x.main.Exec(ctx, sql+"; "+rebuild)
}

func (x *write) insert(ctx context.Context) error {
	count, columns := x.Inserted, x.columns
	rows := fmt.Sprintf("FROM %s d WHERE %s = %s", x.diff, op, opInsert)
	switch {
	case x.diff == "":
		rows = "FROM " + x.fresh + " d"
	case !x.updatesInPlace():
		count, rows = count+x.Updated, fmt.Sprintf("FROM %s d WHERE %s", x.diff, arriving)
	}
	if count == 0 && (x.diff != "" || x.delta == nil) {
		return nil
	}
	if x.Mode == project.History {
		columns = append(slices.Clone(columns), validFrom)
	}
	target := fmt.Sprintf("%s (%s)", x.Table.Name.SQL(), sqltext.List("", columns))
	rows = "SELECT " + sqltext.List("", columns) + " " + rows

	rebuild, err := x.dropIndexes(ctx, count)
	if err != nil {
		return err
	}
	stop := x.Detail.Time("insert")
	if x.side == x.main {
		x.Detail["method"] = "INSERT ... SELECT"
		count, err = x.main.Count(ctx, "INSERT INTO "+target+" OVERRIDING SYSTEM VALUE "+rows)
		x.Progress(count)
	} else {
		format := x.copyFormat()
		x.Detail["method"] = "COPY (" + format + ")"
		count, err = x.main.CopyFrom(ctx, fmt.Sprintf("COPY %s FROM STDIN (FORMAT %s)", target, format), func(ctx context.Context, w io.Writer) (int64, error) {
			return x.side.CopyTo(ctx, source.RowCounter{Writer: w, Add: x.Progress}, fmt.Sprintf("COPY (%s) TO STDOUT (FORMAT %s)", rows, format))
		})
	}
	if stop(); err != nil {
		return err
	}
	if x.diff == "" {
		x.Inserted = count
	}
	return x.rebuild(ctx, rebuild)
}

// copyFormat is binary unless a column's type may have no binary form.
func (x *write) copyFormat() string {
	for _, name := range x.columns {
		if oid := x.Table.Column(name).TypeOID; oid >= 10000 || oid == pgtype.ACLItemOID || oid == pgtype.ACLItemArrayOID {
			return "text"
		}
	}
	return "binary"
}
