package migrate

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/pressly/goose/v3/database"

	"nightload/internal/sqltext"
)

// objectsSQL lists the schemas, tables, views, functions, sequences and types in
// the catalog. Partitions are left out, as they come and go with the data.
const objectsSQL = `
	WITH n AS (SELECT oid, nspname FROM pg_catalog.pg_namespace WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'etl'))
	SELECT format('schema %I', nspname) AS object, nspname::text AS name, 'pg_namespace'::regclass AS catalog, oid FROM n
	UNION ALL
	SELECT format('%s %I.%I', CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'view' WHEN 'S' THEN 'sequence' WHEN 'c' THEN 'type' ELSE 'table' END, nspname, relname), relname, c.tableoid, c.oid
	FROM pg_catalog.pg_class c JOIN n ON n.oid = relnamespace WHERE relkind IN ('r', 'p', 'f', 'v', 'm', 'S', 'c') AND NOT relispartition
	UNION ALL
	SELECT format('type %I.%I', nspname, typname), typname, t.tableoid, t.oid FROM pg_catalog.pg_type t JOIN n ON n.oid = typnamespace WHERE typtype IN ('d', 'e', 'r')
	UNION ALL
	SELECT format('function %I.%I(%s)', nspname, proname, (SELECT string_agg(typname, ', ' ORDER BY i)
		FROM unnest(proargtypes) WITH ORDINALITY a(type, i) JOIN pg_catalog.pg_type t ON t.oid = a.type)), proname, p.tableoid, p.oid
	FROM pg_catalog.pg_proc p JOIN n ON n.oid = pronamespace`

// store is goose's version table, shared by all projects. goose calls Insert
// and Delete inside a migration's transaction, so the checksum and the list of
// objects commit with the migration itself.
type store struct {
	project string
	file    *File    // the migration being run
	before  []string // the catalog's objects before it ran
}

func (s *store) Tablename() string { return "etl.migration" }

func (s *store) TableExists(context.Context, database.DBTxConn) (bool, error) { return true, nil }

func (s *store) CreateVersionTable(context.Context, database.DBTxConn) error {
	return errors.ErrUnsupported // the etl schema's own migrations make it
}

func (s *store) Insert(ctx context.Context, db database.DBTxConn, _ database.InsertRequest) error {
	return s.record(ctx, db, s.file.up, "INSERT INTO etl.migration (project, version, file, checksum) VALUES ($1, $2, $3, $4)", s.file.Name, s.file.checksum())
}

func (s *store) Delete(ctx context.Context, db database.DBTxConn, _ int64) error {
	return s.record(ctx, db, s.file.down, "DELETE FROM etl.migration WHERE project = $1 AND version = $2")
}

// record notes what the statements just run made and removed. Only objects
// that they name count as made, since others may be at work in the warehouse.
func (s *store) record(ctx context.Context, db database.DBTxConn, ran sqltext.Tokens, version string, args ...any) error {
	var named, dropped []string
	for _, statement := range ran.Split(";") {
		for _, t := range statement {
			inner := sqltext.Tokens{t}
			if t.Kind == sqltext.String && statement[0].Is("do") {
				inner, _, _ = sqltext.Lex(t.Text[1 : len(t.Text)-1])
			}
			for _, t := range inner {
				if t.IsName() {
					if named = append(named, t.Name()); statement[0].Is("drop") {
						dropped = append(dropped, t.Name())
					}
				}
			}
		}
	}
	slices.Sort(named)
	if _, err := db.ExecContext(ctx, "RESET ROLE; RESET search_path"); err != nil { // in case the migration set them
		return err
	}
	_, err := db.ExecContext(ctx, `
		WITH present AS (`+objectsSQL+`), gone AS (
			DELETE FROM etl.migration_object WHERE project = $1 AND object NOT IN (SELECT object FROM present)
				AND (object = ANY ($2) OR EXISTS (SELECT FROM unnest($5::text[]) d
					WHERE strpos(object || '(', '.' || quote_ident(d) || '(') > 0 OR object = 'schema ' || quote_ident(d))))
		INSERT INTO etl.migration_object SELECT DISTINCT $1, object, $3 FROM present WHERE name = ANY ($4) AND object <> ALL ($2)
		ON CONFLICT DO NOTHING`, s.project, s.before, s.file.Name, slices.Compact(named), dropped)
	if err == nil {
		_, err = db.ExecContext(ctx, version, append([]any{s.project, s.file.Version}, args...)...)
	}
	return err
}

func (s *store) GetMigration(ctx context.Context, db database.DBTxConn, version int64) (*database.GetMigrationResult, error) {
	result := &database.GetMigrationResult{IsApplied: true}
	err := db.QueryRowContext(ctx, "SELECT applied_at FROM etl.migration WHERE project = $1 AND version = $2", s.project, version).Scan(&result.Timestamp)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, database.ErrVersionNotFound
	}
	return result, err
}

// goose needs the next two only to choose migrations itself; here it is told which to run.

func (s *store) GetLatestVersion(context.Context, database.DBTxConn) (int64, error) {
	return 0, database.ErrNotImplemented
}

func (s *store) ListMigrations(context.Context, database.DBTxConn) ([]*database.ListMigrationsResult, error) {
	return nil, database.ErrNotImplemented
}
