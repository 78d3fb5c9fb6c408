package test

import (
	"context"
	"database/sql"
	"os"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

const gooseProject = `
-- migrations/00001_t.sql --
-- +goose Up
CREATE SCHEMA IF NOT EXISTS dwh;
DROP TABLE IF EXISTS dwh.t;
CREATE TABLE dwh.t (id int PRIMARY KEY);
CREATE TABLE dwh.old ();
CREATE TABLE dwh.dropped ();
-- migrations/00002_u.sql --
-- +goose Up
ALTER TABLE dwh.old RENAME TO u;
DROP TABLE dwh.dropped;
INSERT INTO dwh.t VALUES (2);
-- +goose Down
ALTER TABLE dwh.u RENAME TO old;
CREATE TABLE dwh.dropped ();
DELETE FROM dwh.t WHERE id = 2;
-- sql/marts/m.sql --
SELECT 1 AS one;
`

// gooseUp has goose itself apply the migrations in a folder of the project.
func (w *world) gooseUp(folder string, options ...goose.ProviderOption) {
	db, err := sql.Open("pgx", w.warehouse.as("loader"))
	if err != nil {
		w.t.Fatalf("%v", err)
	}
	defer db.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, db, os.DirFS(w.dir+"/"+folder), options...)
	if err == nil {
		_, err = provider.Up(context.Background())
	}
	if err != nil {
		w.t.Fatalf("goose: %v", err)
	}
}

func TestGooseHistoryIsAdopted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, gooseProject, shared, shared)
	w.gooseUp("migrations")
	w.wh("INSERT INTO dwh.t VALUES (1)")
	w.write("migrations/00003_v.sql", "-- +goose Up\nINSERT INTO dwh.t VALUES (3);")
	w.says(0, "00002_u.sql  applied", "migrate", "status")
	w.run("check")
	w.want("SELECT to_regnamespace('etl')", "∅")
	w.says(0, "applied 00003_v.sql\n", "run")
	w.want("SELECT id FROM dwh.t ORDER BY 1", "1; 2; 3")
	w.want("SELECT max(version_id) FROM goose_db_version", "2")

	w.wh("DROP TABLE dwh.u")
	w.says(2, "00002_u.sql made table dwh.u", "run")
}

func TestGooseGoesOnAfterAdoption(t *testing.T) {
	t.Parallel()
	w := newWorld(t, gooseProject+"-- .env --\nGOOSE_TABLE=versions\n", shared, shared)
	w.gooseUp("migrations", goose.WithTableName("versions"))
	w.wh("INSERT INTO dwh.t VALUES (1)")
	w.says(0, "undid 00002_u.sql", "migrate", "down")
	w.says(0, "applied 00002_u.sql\n", "run") // though goose's table still lists it

	w.write("migrations/00003_v.sql", "-- +goose Up\nUPDATE dwh.t SET id = id + 10;")
	w.gooseUp("migrations", goose.WithTableName("versions"))
	w.run("run")
	w.want("SELECT id FROM dwh.t ORDER BY 1", "11; 12")
}

func TestRollbackOfAnOldGoose(t *testing.T) {
	t.Parallel()
	w := newWorld(t, gooseProject, shared, shared)
	w.gooseUp("migrations")
	w.write("migrations/00003_v.sql", "-- +goose Up\nINSERT INTO dwh.t VALUES (3);")
	w.wh("INSERT INTO goose_db_version (version_id, is_applied) VALUES (3, true), (3, false)")
	w.says(0, "applied 00003_v.sql\n", "run")
}

func TestAnotherApplicationsGooseTable(t *testing.T) {
	t.Parallel()
	w := newWorld(t, gooseProject, shared, shared)
	for _, version := range []string{"1", "2", "3"} {
		w.write("app/"+version+"_a.sql", "-- +goose Up\nCREATE SCHEMA IF NOT EXISTS dwh;\nCREATE TABLE app"+version+" ();")
	}
	w.gooseUp("app")
	w.run("run")
	w.write("migrations/00003_v.sql", "-- +goose Up\nINSERT INTO dwh.t VALUES (3);")
	w.run("run")
	w.want("SELECT id FROM dwh.t ORDER BY 1", "2; 3")
}

func TestSecondProjectAdoptsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, gooseProject, shared, shared)
	w.gooseUp("migrations")
	w.run("run")
	w.write("other/config.toml", "name = 'other'\nwarehouse.url = '${WH}'\n")
	w.write("other/migrations/00001_t.sql", "-- +goose Up\nCREATE TABLE IF NOT EXISTS dwh.t (id int);\nINSERT INTO dwh.t VALUES (9);")
	w.says(0, "applied 00001_t.sql", "migrate", "up", "--config", "other")
}

func TestDoubtfulGooseHistory(t *testing.T) {
	t.Parallel()
	for reason, change := range map[string]string{
		"has table dwh.t and not table dwh.u":       "DROP TABLE dwh.u",
		"it also has 3, for which there is no file": "INSERT INTO goose_db_version (version_id, is_applied) VALUES (3, true)",
	} {
		w := newWorld(t, gooseProject, shared, shared)
		w.gooseUp("migrations")
		w.wh("INSERT INTO dwh.t VALUES (1); " + change)
		w.says(2, reason, "run")
		w.says(2, reason, "migrate", "down")
		w.says(2, "unconfirmed", "migrate", "status")
		w.says(0, "accepted 00002_u.sql", "migrate", "accept")
		w.run("run")
		w.want("SELECT id FROM dwh.t ORDER BY 1", "1; 2")
	}
}

func TestUnreadableGooseTable(t *testing.T) {
	t.Parallel()
	w := newWorld(t, gooseProject, shared, shared)
	w.gooseUp("migrations")
	query(t, w.warehouse.as("postgres"), "ALTER TABLE goose_db_version OWNER TO postgres")
	w.says(2, "grant this role SELECT on public.goose_db_version", "run")

	w.wh("DROP SCHEMA dwh CASCADE") // now nothing suggests that the table is this project's
	w.says(0, "applied 00001_t.sql", "run")
}
