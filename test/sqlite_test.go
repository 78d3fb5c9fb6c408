package test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestSQLite(t *testing.T) {
	t.Parallel()
	db := newSQLite(t)
	w := db.world(t, "-- sql/staging/v.sql --\n-- @cursor = 'changed'\nSELECT *, n * 2 AS twice FROM [v] WHERE note <> :'skip'")
	db.do(`CREATE TABLE v (id integer PRIMARY KEY, n int, price numeric(10,2), r real, ok boolean,
			at datetime, raw blob, note text, changed text);
		INSERT INTO v VALUES (1, 4611686018427387903, 0.99, 0.1 + 0.2, 1, '2024-01-01T12:00:00+02:00', x'00ff', 'a', '2024-01-01 10:00'),
			(2, NULL, 3, 1e300, 'false', 1704067200, x'', 'b', '2024-01-02T10:00:00Z')`)
	args := []string{"run", "-p", `skip=\'`}
	w.run(args...)
	w.want("SELECT * FROM staging.v ORDER BY id", `1|4611686018427387903|0.99|0.30000000000000004|t|2024-01-01 10:00:00|`+
		`\x00ff|a|2024-01-01 10:00:00|9223372036854775806; `+
		`2|∅|3|1e+300|f|2024-01-01 00:00:00|\x|b|2024-01-02 10:00:00|∅`)

	db.do("UPDATE v SET at = iif(id = 1, '2024-01-01 23:59:59.9999999', '2024-01-01 12:00:00.5 +0100 CET')")
	w.run(append(args, "--full")...)
	w.want("SELECT at FROM staging.v ORDER BY id", "2024-01-01 23:59:59.999999; 2024-01-01 11:00:00.5")

	db.do("UPDATE v SET n = 'many' WHERE id = 2")
	w.says(1, `column n of the row (id = 2, n = "many", price = 3): "many" is not of type bigint`, args...)
	w.write("sql/staging/v.sql", "-- @clean = true\nSELECT n, 'a' || char(0) || 'b' AS note FROM v WHERE id = 2")
	w.says(0, "2 values cleaned", "run")
	w.want("SELECT * FROM staging.v", "∅|ab")
}

func TestSQLiteEpochs(t *testing.T) {
	t.Parallel()
	db := newSQLite(t)
	w := db.world(t, `
-- schema.sql --
CREATE TABLE dwh.t (id int PRIMARY KEY, ms timestamp);
CREATE TABLE dwh.placed (id int PRIMARY KEY);
-- sql/staging/t.sql --
-- @cursor = "ms"
SELECT * FROM t;
-- sql/staging/placed.sql --
-- @cursor = "ms"
SELECT id, ms, id * 2 AS twice FROM t WHERE t.ms >= :'since' AND t.ms < :'until';
-- sql/dwh/t.sql --
SELECT id, ms FROM staging.t;
-- sql/dwh/placed.sql --
SELECT id FROM staging.placed;
`)
	db.do(`CREATE TABLE t (id integer PRIMARY KEY, s datetime, ms datetime, us datetime, ns datetime,
			julian datetime, small datetime, day date);
		INSERT INTO t VALUES (1, 1700000000.25, 1700000000123, 1700000000123456, 1700000000123456789, 2460000.75, 0, 1699920000000),
			(2, 0, 0, 0, 0, 2440587.5, 3600000, 0), (3, 253402300799, 3600000, -1, NULL, '2024-01-01', -1, -86400000)`)
	w.run("run")
	for column, want := range map[string]string{
		"s":      "2023-11-14 22:13:20.25; 1970-01-01 00:00:00; 9999-12-31 23:59:59",
		"ms":     "2023-11-14 22:13:20.123; 1970-01-01 00:00:00; 1970-01-01 01:00:00",
		"us":     "2023-11-14 22:13:20.123456; 1970-01-01 00:00:00; 1969-12-31 23:59:59.999999",
		"ns":     "2023-11-14 22:13:20.123456; 1970-01-01 00:00:00; ∅",
		"julian": "2023-02-25 06:00:00; 1970-01-01 00:00:00; 2024-01-01 00:00:00",
		"small":  "1970-01-01 00:00:00; 1970-02-11 16:00:00; 1969-12-31 23:59:59",
		"day":    "2023-11-14; 1970-01-01; 1969-12-31",
	} {
		w.want("SELECT "+column+" FROM staging.t ORDER BY id", want)
	}

	db.do("INSERT INTO t (id, ms) VALUES (4, 1700000000124), (5, '2023-11-15T00:00:00Z'), (6, NULL)")
	w.run("run")
	w.want(stepSQL("staging.t", "rows_read"), "4")
	w.want(stepSQL("staging.placed", "rows_read, (SELECT count(*) FROM dwh.placed)"), "4|6")
	w.want("SELECT sum(twice) FROM staging.placed", "32")
	w.oracle()

	db.do("INSERT INTO t (id, s) VALUES (7, 1700000001), (8, 1700000000123)")
	w.says(1, `"1700000000123" is not of type timestamp`, "run")
}

func TestSQLiteCatalogChanges(t *testing.T) {
	t.Parallel()
	db := newSQLite(t)
	w := db.world(t, oneTable)
	const create = "CREATE TABLE base (id integer PRIMARY KEY, v int); INSERT INTO base VALUES (1, %d), (2, 2);"
	const view = "CREATE VIEW t AS SELECT id, CAST(-v AS int) AS v FROM base"
	db.do(fmt.Sprintf(create, 1) + "CREATE VIEW t AS SELECT id, CAST(v AS int) AS v FROM base")
	w.run("run")
	db.do("DROP VIEW t; " + view)
	w.readsInFullOnce("-1; -2")
	db.do("DROP TABLE base; " + fmt.Sprintf(create, 3))
	w.readsInFullOnce("-3; -2")

	// An earlier copy is put back.
	path := strings.TrimPrefix(db.url, "sqlite:")
	command(t, "cp", path, path+".old")
	db.do("UPDATE base SET v = 9")
	w.run("run", "--full")
	command(t, "mv", path+".old", path)
	w.readsInFullOnce("-3; -2")
}

// walDatabase is a database in WAL mode that no program has open, in a folder that anyone can reach.
func walDatabase(t *testing.T) (db otherDB, dir string) {
	t.Helper()
	dir = fmt.Sprint(scratch, "/wal", serial.Add(1))
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.Chmod(dir, 0o755) })
	db = openOther(t, "sqlite", "file:"+dir+"/app.db", "sqlite:"+dir+"/app.db")
	db.SetMaxIdleConns(0)
	db.do("PRAGMA journal_mode = WAL; CREATE TABLE t (id integer PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)")
	return db, dir
}

// A -wal file that was copied without its -shm file holds rows too.
func TestSQLiteWALWithoutIndex(t *testing.T) {
	t.Parallel()
	db, dir := walDatabase(t)
	db.SetMaxIdleConns(1)
	db.do("INSERT INTO t (v) VALUES (2)")
	copied := t.TempDir()
	command(t, "cp", dir+"/app.db", dir+"/app.db-wal", copied)
	db.url = "sqlite:" + copied + "/app.db"
	w := db.world(t, oneTable)
	w.run("run")
	w.want("SELECT v FROM dwh.t ORDER BY id", "1; 2")
}

func TestSQLiteWAL(t *testing.T) {
	t.Parallel()
	db, dir := walDatabase(t)
	warehouse := ownServer(t)
	w := newWorld(t, oneTable, shared, warehouse)
	w.dir = dir + "-project"
	original := db.world(t, oneTable)
	command(t, "cp", "-R", original.dir, w.dir)
	command(t, "chmod", "-R", "a+rwX", w.dir)
	sockets := warehouse.publish(t)

	// Root may write anywhere, so it runs the loader as someone else.
	load := func(want string) {
		t.Helper()
		cmd := exec.Command(w.binary, "run")
		cmd.Dir, cmd.Env = w.dir, []string{"WH=host=" + sockets + " user=loader dbname=" + w.warehouse.name}
		if os.Geteuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
		w.expect(0, launch(t, cmd))
		w.want("SELECT count(*) FROM dwh.t", want)
	}
	for i, mode := range []string{"777", "555"} {
		command(t, "chmod", "777", dir)
		db.do("INSERT INTO t (v) VALUES (1)")
		command(t, "chmod", mode, dir)
		load(fmt.Sprint(i + 2))
		if files := command(t, "ls", dir); files != "app.db\n" {
			t.Fatalf("in a folder of mode %s, the loader left:\n%s", mode, files)
		}
	}

	// The application has it open, and its newest row is only in the -wal file.
	command(t, "chmod", "755", dir)
	db.SetMaxIdleConns(1)
	db.do("INSERT INTO t (v) VALUES (1)")
	command(t, "chmod", "555", dir)
	load("4")
}
