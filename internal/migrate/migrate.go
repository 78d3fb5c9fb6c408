// Package migrate applies a project's goose migrations, and checks that the
// warehouse still is what they made it.
package migrate

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"nightload/internal/etl"
	"nightload/internal/pg"
	"nightload/internal/project"
)

// The states of a migration.
const (
	Applied = "applied"
	Pending = "pending"
	Edited  = "edited"
	Missing = "missing" // applied, but its file is gone
)

// Entry is a migration and its state in the warehouse.
type Entry struct {
	Version   int64      `json:"version"`
	Name      string     `json:"file"`
	State     string     `json:"state"`
	AppliedAt *time.Time `json:"applied_at"`
	File      *File      `json:"-"`
}

// Migrator works on one project's migrations. To change anything its caller
// holds the project's lock and has installed the etl schema.
type Migrator struct {
	Pool    *pg.Pool
	Project string
	Files   []*File
}

// Status lists every migration. It writes nothing.
func (m *Migrator) Status(ctx context.Context) (entries []Entry, err error) {
	type row struct {
		Version        int64
		Name, Checksum string
		At             time.Time
	}
	var applied []row
	err = m.Pool.Do(ctx, func(c *pg.Conn) (err error) {
		applied, err = pg.Structs[row](ctx, c, "SELECT version, file, checksum, applied_at FROM etl.migration WHERE project = $1", m.Project)
		return err
	})
	if err != nil && pg.Code(err) != pg.UndefinedTable {
		return nil, err
	}
	for _, f := range m.Files {
		e := Entry{Version: f.Version, Name: f.Name, State: Pending, File: f}
		if i := slices.IndexFunc(applied, func(r row) bool { return r.Version == f.Version }); i >= 0 {
			at := applied[i].At
			if e.State, e.AppliedAt = Applied, &at; applied[i].Checksum != f.checksum() {
				e.State = Edited
			}
			applied = slices.Delete(applied, i, i+1)
		}
		entries = append(entries, e)
	}
	for _, r := range applied {
		entries = append(entries, Entry{Version: r.Version, Name: r.Name, State: Missing, AppliedAt: &r.At})
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Version, b.Version) })
	return entries, nil
}

// CheckHistory refuses files that no longer tell how the warehouse was made.
func CheckHistory(entries []Entry) error {
	var errs []error
	for i, e := range entries {
		later := slices.IndexFunc(entries[i:], func(o Entry) bool { return o.State != Pending })
		switch {
		case e.State == Edited:
			errs = append(errs, fmt.Errorf(`%s/%s was edited after it was applied: restore it and put the change in a new migration, or run "nightload migrate accept" if the warehouse already matches it`, folder, e.Name))
		case e.State == Missing:
			errs = append(errs, fmt.Errorf(`%s/%s was applied, but the file is gone: restore it, or run "nightload migrate accept" to forget it`, folder, e.Name))
		case e.State == Pending && later > 0:
			errs = append(errs, fmt.Errorf("%s/%s is numbered before %s, which is already applied: give it a higher number", folder, e.Name, entries[i+later].Name))
		}
	}
	return project.Invalid(errors.Join(errs...))
}

// Up applies the pending migrations and verifies the result. It returns the names applied.
func (m *Migrator) Up(ctx context.Context) (applied []string, err error) {
	entries, err := m.Status(ctx)
	if err != nil {
		return nil, err
	}
	if err := CheckHistory(entries); err != nil {
		return nil, err
	}
	for _, e := range entries {
		if e.State == Pending {
			if err := m.apply(ctx, e.File, true); err != nil {
				return applied, errors.Join(err, m.Verify(ctx))
			}
			applied = append(applied, e.Name)
		}
	}
	return applied, m.Verify(ctx)
}

// Down undoes the last applied migration and returns its name.
func (m *Migrator) Down(ctx context.Context) (string, error) {
	entries, err := m.Status(ctx)
	if err != nil {
		return "", err
	}
	for _, e := range slices.Backward(entries) {
		switch {
		case e.State == Missing:
			return "", CheckHistory(entries)
		case e.State != Pending && len(e.File.down) == 0 && len(e.File.up) > 0:
			return "", project.Invalid(fmt.Errorf("%s has nothing under -- +goose Down, so it cannot be undone", e.File.SQL.Path))
		case e.State != Pending:
			return e.Name, m.apply(ctx, e.File, false)
		}
	}
	return "", project.Invalid(errors.New("no migration is applied"))
}

// Verify checks that what the migrations made is still in the catalog.
func (m *Migrator) Verify(ctx context.Context) error {
	return m.Pool.Do(ctx, func(c *pg.Conn) error {
		missing, err := pg.Structs[struct{ Object, File string }](ctx, c, `
			SELECT object, file FROM etl.migration_object
			WHERE project = $1 AND object NOT IN (SELECT object FROM (`+objectsSQL+`) present) ORDER BY file, object`, m.Project)
		if err != nil && pg.Code(err) != pg.UndefinedTable {
			return err
		}
		var errs []error
		for _, o := range missing {
			errs = append(errs, fmt.Errorf("%s/%s made %s, which is no longer in the warehouse: create it again, or drop it in a new migration with IF EXISTS", folder, o.File, o.Object))
		}
		return project.Invalid(errors.Join(errs...))
	})
}

// Accept records the files as they are now, running nothing, and returns the entries that changed.
func (m *Migrator) Accept(ctx context.Context) ([]Entry, error) {
	entries, err := m.Status(ctx)
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.State == Applied || e.State == Pending })
	for _, e := range entries {
		if err == nil && e.State == Edited {
			err = m.Pool.Exec(ctx, "UPDATE etl.migration SET checksum = $3, file = $4 WHERE project = $1 AND version = $2", m.Project, e.Version, e.File.checksum(), e.Name)
		} else if err == nil {
			err = m.Pool.Exec(ctx, "DELETE FROM etl.migration WHERE project = $1 AND version = $2", m.Project, e.Version)
		}
	}
	return entries, err
}

func (m *Migrator) apply(ctx context.Context, f *File, up bool) error {
	trace := &lastFailure{}
	err := etl.WithMigrationLock(ctx, m.Pool, trace, func(db *sql.DB) error {
		if sql := f.unwatchSQL(); sql != "" && up {
			if _, err := db.ExecContext(ctx, sql); err != nil {
				return err
			}
		}
		return runGoose(ctx, db, &store{project: m.Project, file: f}, up)
	})
	if err == nil || pg.Transient(err) || ctx.Err() != nil {
		return err
	}
	return project.Invalid(trace.explain(f, up, err))
}

// Object is something in the warehouse, as DROP names it.
type Object struct{ Kind, Name string }

// Objects lists what the project's migrations and steps created, and is still there.
func Objects(ctx context.Context, c *pg.Conn, name string) ([]Object, error) {
	return pg.Structs[Object](ctx, c, `
		SELECT replace(id.type, 'composite ', ''), id.identity FROM (`+objectsSQL+`) o, pg_identify_object(catalog, oid, 0) id
		WHERE object IN (SELECT object FROM etl.migration_object WHERE project = $1 UNION ALL
			SELECT format('table %I.%I', split_part(step, '.', 1), substr(step, strpos(step, '.') + 1)) FROM etl.step_table WHERE project = $1 AND created)
		ORDER BY 1, 2`, name)
}
