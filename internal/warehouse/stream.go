package warehouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// streamRows is the estimated size from which a first load is worth taking past staging.
const streamRows = 100_000

// ErrNotStreamed means that the rows must go through staging after all, where duplicates are settled and faults named.
var ErrNotStreamed = errors.New("the rows cannot go straight into the table")

// Streams returns the table's column for each of the staging table's, if the file only passes
// a large source through, so that an empty table can take the source's stream as it is. One with
// a foreign key does not, as dropping that would lock the other table for as long as the source takes.
func (p *Plan) Streams() (columns []string) {
	t := p.Table
	if p.Delta == nil || p.Delta.Rows < streamRows || len(p.Inputs.Tables) != 1 || !p.oneToOne || len(p.fields) != len(p.Delta.Columns) ||
		len(p.managed()) > 0 || p.Step.Lookups == project.AsLoaded || periodNames[p.Step.Partition] != "" || t.RowSecurity || t.Triggers || t.Refers || t.Placement != "" {
		return nil
	}
	if settled := p.Step.Deletes == project.Keep && (p.Identity == nil || p.distinct) || p.oneRowPerKey && p.distinct; !settled && !p.RefusesDuplicates() { // repeated keys would go unnoticed
		return nil
	}
	for _, staged := range p.Delta.Names() {
		i := slices.IndexFunc(p.columns, func(name string) bool { return p.origins[name].column == staged })
		if i < 0 {
			return nil
		}
		f, column := p.fields[i], t.Column(p.columns[i])
		if f.DataTypeOID != column.TypeOID && (!slices.Contains(textTypes, f.DataTypeOID) || !slices.Contains(textTypes, column.TypeOID)) || p.rounds(f.Name, "") != "" {
			return nil
		}
		if p.Delta.Step.Declares() && f.TypeModifier != -1 && f.TypeModifier != column.Modifier { // staging would have rounded or padded it
			return nil
		}
		columns = append(columns, f.Name)
	}
	return columns
}

// RefusesDuplicates reports whether the table's own unique index fails any row whose key is stored already.
func (p *Plan) RefusesDuplicates() bool {
	return p.tracesIdentity() && len(p.Key) == len(p.Identity) && !slices.ContainsFunc(p.Identity, func(name string) bool { return !p.Table.Column(name).NotNull })
}

// Stream is Write for a plan that Streams, and a table that is empty or RefusesDuplicates.
// It reads the source itself, and fills in e.
func (w *Warehouse) Stream(ctx context.Context, c *pg.Conn, l Load, e *Extract, read Reader, commit func(Result) error) (Result, error) {
	x := w.newWrite(c, l)
	defer x.close(ctx)
	err := x.stream(ctx, e, read)
	if _, named := errors.AsType[refusedRow](err); named || strings.HasPrefix(pg.Code(err), "22") || strings.HasPrefix(pg.Code(err), "23") {
		err = ErrNotStreamed
	}
	if err != nil {
		return x.Result, pg.Locate(err, x.query, advice)
	}
	return x.finish(ctx, commit)
}

func (x *write) stream(ctx context.Context, e *Extract, read Reader) error {
	if err := x.lock(ctx); err != nil {
		return err
	}
	filled, err := HasRows(ctx, x.main, x.Table.Name)
	if err != nil {
		return err
	}
	if x.WasEmpty = !filled; filled && (!x.Chunked || !x.RefusesDuplicates()) {
		return ErrNotStreamed
	}
	rebuild, err := x.dropIndexes(ctx, streamRows)
	if err != nil {
		return err
	}
	columns := x.Streams()
	x.Detail["method"] = "COPY from the source"
	stop := x.Detail.Time("insert")
	err = e.copy(ctx, x.main, fmt.Sprintf("COPY %s (%s) FROM STDIN (%s)", x.Table.Name.SQL(), sqltext.List("", columns), e.Shape.Format), read)
	if stop(); err != nil {
		return err
	}
	x.Read, x.Inserted, x.HasRows = e.Rows, e.Rows, filled || e.Rows > 0
	if err := x.rebuild(ctx, rebuild); err != nil {
		return err
	}
	if err := x.main.Exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE"); err != nil || e.Shape.Cursor == nil {
		return err
	}
	return e.findGreatest(ctx, x.main, x.Table.Name, columns[slices.Index(e.Shape.Names(), e.Shape.Cursor.Column)])
}
