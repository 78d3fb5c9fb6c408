package test

import (
	"fmt"
	"testing"
)

const serialTable = `
-- source.sql --
CREATE TABLE t (id serial PRIMARY KEY, v int);
CREATE TABLE other (id int);
INSERT INTO t (v) VALUES (1);
` + oneTable

// follow points the world at a standby of its source, and returns a function that waits until that has all that has committed.
func (w *world) follow(standby *server) (catchUp func()) {
	w.env = append(w.env, "SRC="+database{standby, w.source.name}.as("reader"))
	return func() {
		replayed := "SELECT pg_last_wal_replay_lsn() >= '" + w.src("SELECT pg_current_wal_lsn()") + "'"
		eventually(w.t, "the replica", func() bool { return query(w.t, standby.admin, replayed) == "t" })
	}
}

// The late transaction has the newer id, so it lies above the xmax of the standby's snapshots.
func TestSourceReplicaLateCommit(t *testing.T) {
	t.Parallel()
	primary := ownServerOf(t, sourceBin)
	standby := primary.replica(t)
	w := newWorld(t, serialTable, primary, shared)
	catchUp := w.follow(standby)
	catchUp()
	w.run("run")

	w.open("older", w.source.as("postgres"), "INSERT INTO other VALUES (1)")
	w.open("late", w.source.as("postgres"), "INSERT INTO t (v) VALUES (2)")
	if _, err := rows(w.sessions["older"], "INSERT INTO t (v) VALUES (3)"); err != nil {
		t.Fatal(err)
	}
	w.end("older")
	catchUp()
	w.says(0, "the watermark stays behind", "run")
	w.end("late")
	catchUp()
	w.run("run")
	w.want("SELECT v FROM dwh.t ORDER BY id", "1; 2; 3")
	w.want("SELECT watermark FROM etl.step_state", "3")
}

// A standby that takes over has lost the last changes, so its rows are older than those loaded.
func TestSourceFailover(t *testing.T) {
	t.Parallel()
	primary := ownServerOf(t, sourceBin)
	standby := primary.replica(t)
	w := newWorld(t, serialTable, primary, shared)
	w.src("INSERT INTO t (v) VALUES (2)")
	w.follow(standby)()
	query(t, standby.admin, "ALTER SYSTEM SET primary_conninfo = ''")
	query(t, standby.admin, "SELECT pg_reload_conf()")
	eventually(t, "replication to end", func() bool { return w.src("SELECT count(*) FROM pg_stat_replication") == "0" })
	w.src("UPDATE t SET v = 0")
	w.env = append(w.env, "SRC="+w.source.as("reader"))
	w.run("run")

	query(t, standby.admin, "SELECT pg_promote()")
	query(t, standby.admin, "CHECKPOINT")
	w.follow(standby)
	w.readsInFullOnce("1; 2")
}

func TestSourceLogicalSubscriber(t *testing.T) {
	t.Parallel()
	publisher := ownServerOf(t, sourceBin)
	query(t, publisher.admin, "ALTER SYSTEM SET wal_level = logical")
	sockets := publisher.publish(t)
	origin := newWorld(t, serialTable, publisher, shared)
	origin.src("CREATE PUBLICATION everything FOR TABLE t")
	subscriber := ownServerOf(t, sourceBin)
	w := newWorld(t, serialTable, subscriber, shared)
	w.src("DELETE FROM t")
	const subscribe = "CREATE SUBSCRIPTION s CONNECTION 'host=%s user=postgres dbname=%s' PUBLICATION everything"
	w.src(fmt.Sprintf(subscribe, sockets, origin.source.name))
	arrived := func(rows string) {
		eventually(t, "the subscriber", func() bool { return w.src("SELECT count(*) FROM t") == rows })
	}
	arrived("1")

	origin.open("late", origin.source.as("postgres"), "INSERT INTO t (v) VALUES (2)")
	origin.src("INSERT INTO t (v) VALUES (3)")
	arrived("2")
	w.run("run")
	origin.end("late")
	arrived("3")
	w.says(0, "t is filled by a subscription", "run")
	w.want("SELECT v FROM dwh.t ORDER BY id", "1; 2; 3")

	// The subscriber takes over, after a last late commit.
	origin.src("INSERT INTO t VALUES (0, 0)")
	arrived("4")
	w.src("DROP SUBSCRIPTION s")
	w.src("SELECT setval('t_id_seq', 3)")
	w.readsInFullOnce("0; 1; 2; 3")
}
