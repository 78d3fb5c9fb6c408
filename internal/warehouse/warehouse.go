// Package warehouse holds the SQL that changes the warehouse's tables.
//
// A dwh table or mart has one write path. Plan settles how its file relates to
// its table; Write evaluates the file, compares the result with the stored
// rows, and applies the difference in one transaction. Stream is the shortcut for a large first load.
package warehouse

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"nightload/internal/pg"
	"nightload/internal/sqltext"
)

// sessionSetup raises the memory for sorts, hashes and index builds, and never lowers it.
// It also lets Citus send its workers any number of keys, and the planner settings of a transaction.
const sessionSetup = `SELECT set_config(name, wanted, false) FROM (VALUES ('work_mem', '64MB'), ('maintenance_work_mem', '512MB')) s(name, wanted)
	WHERE pg_size_bytes(current_setting(name)) < pg_size_bytes(wanted);
	SELECT set_config(name, value, false) FROM (VALUES ('citus.max_intermediate_result_size', '-1'), ('citus.propagate_set_commands', 'local')) s(name, value)
	WHERE current_setting(name, true) IS NOT NULL`

// Warehouse is one project's side of a database.
type Warehouse struct {
	Pool    *pg.Pool
	Project string

	// exclusive is read-locked by each write that has dropped indexes or foreign keys.
	exclusive sync.RWMutex
	// exclusiveEnd is when the last of them ended, in Unix nanoseconds.
	exclusiveEnd atomic.Int64
}

// Open makes a Warehouse for the given number of steps at once. It connects on first use.
func Open(url, project string, workers int, lockTimeout time.Duration) (*Warehouse, error) {
	// Each step may use two sessions and log on a third; the project's lock has its own.
	pool, err := pg.NewPool(url, pg.Options{Application: "nightload", Size: 3*workers + 3, LockTimeout: lockTimeout, Setup: sessionSetup})
	return &Warehouse{Pool: pool, Project: project}, err
}

// AwaitExclusive waits for the writes that hold tables exclusively, and
// reports whether any has ended since the given time.
func (w *Warehouse) AwaitExclusive(since time.Time) bool {
	w.exclusive.Lock()
	defer w.exclusive.Unlock()
	return w.exclusiveEnd.Load() > since.UnixNano()
}

// workTable names a scratch table of a step.
func (w *Warehouse) workTable(step, purpose string) sqltext.Name {
	return sqltext.Name{Schema: "etl", Name: w.workPrefix() + sqltext.Digest(step)[:12] + "_" + purpose}
}

func (w *Warehouse) workPrefix() string { return "work_" + sqltext.Digest(w.Project)[:8] + "_" }

// DropWorkTables removes what a killed run of the project left behind.
func (w *Warehouse) DropWorkTables(ctx context.Context, c *pg.Conn) error {
	tables, err := pg.Values[string](ctx, c, `SELECT oid::regclass::text FROM pg_class
		WHERE relnamespace = 'etl'::regnamespace AND relkind = 'r' AND relname >= $1::name AND starts_with(relname, $1::text)`, w.workPrefix())
	if err != nil || len(tables) == 0 {
		return err
	}
	return c.Exec(ctx, "DROP TABLE IF EXISTS "+strings.Join(tables, ", "))
}

// Detail collects what goes in a step's detail column.
type Detail map[string]any

// Time starts timing a phase; the returned function adds it to the detail's "seconds".
func (d Detail) Time(phase string) (stop func()) {
	start := time.Now()
	return func() {
		seconds, ok := d["seconds"].(map[string]float64)
		if !ok {
			seconds = map[string]float64{}
			d["seconds"] = seconds
		}
		seconds[phase] = float64(int64(seconds[phase]*1e4+time.Since(start).Seconds()*1e4+0.5)) / 1e4
	}
}
