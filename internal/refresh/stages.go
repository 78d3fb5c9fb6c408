package refresh

import (
	"context"
	"fmt"
	"strings"

	"nightload/internal/incremental"
	"nightload/internal/pg"
	"nightload/internal/sqltext"
)

// planner suits statements that touch few rows of large tables. work_mem lets the keys be hashed.
const planner = `SET LOCAL random_page_cost = 1.1; SET LOCAL default_statistics_target = 1;
	SELECT set_config('work_mem', '64MB', true) WHERE pg_size_bytes(current_setting('work_mem')) < 64 << 20`

// maxKeys is the most keys that are sure to fit in a hash table.
const maxKeys = 300_000

// Fill makes a plan's private tables.
func Fill(ctx context.Context, c *pg.Conn, p *incremental.Plan) error {
	for _, store := range p.Stores {
		table := store.Table.SQL()
		statements := append([]string{"DROP TABLE IF EXISTS " + table, store.Fill()}, p.StoreIndexes(store)...)
		statements = append(statements, "SET LOCAL default_statistics_target = 10", "ANALYZE "+table, "RESET default_statistics_target")
		if err := c.Exec(ctx, strings.Join(statements, ";\n")); err != nil {
			return err
		}
	}
	return nil
}

// Outcome says which of a result's rows can have changed.
type Outcome struct {
	// Unchanged is set if none can.
	Unchanged bool
	// Keys has their keys, Count of them. It is nil if any can.
	Keys  *incremental.Keys
	Count int64
	// Why, if not nil, says why most of the inputs' rows have to be read.
	Why *incremental.Reason
}

// Follow brings a plan's private tables up to date, in c's transaction. changes may have rows that cancel each other, and more columns.
func Follow(ctx context.Context, c *pg.Conn, p *incremental.Plan, changes incremental.Changes) (Outcome, error) {
	f := &follower{conn: c, prefix: "pg_temp.nightload_" + sqltext.Digest(p.Result.Rows(nil), p.Name.String())[:8], changes: incremental.Changes{}}
	if err := c.Exec(ctx, planner); err != nil {
		return Outcome{}, err
	}
	for _, in := range p.Inputs {
		if err := f.note(ctx, in.Table, changes[in.Table], in.Columns); err != nil {
			return Outcome{}, err
		}
	}
	for _, store := range p.Stores {
		if !store.Affected(f.changes) {
			continue
		}
		change, err := f.update(ctx, store)
		if err != nil {
			return Outcome{}, err
		}
		if err := f.note(ctx, store.Table, change, store.Read); err != nil {
			return Outcome{}, err
		}
	}
	if !p.Result.Affected(f.changes) {
		return Outcome{Unchanged: true}, nil
	}
	return f.touched(ctx, p.Result)
}

// follower takes changes from stage to stage.
type follower struct {
	conn    *pg.Conn
	prefix  string
	tables  int
	changes incremental.Changes
	why     *incremental.Reason
}

func (f *follower) newName() string {
	f.tables++
	return fmt.Sprint(f.prefix, "_", f.tables)
}

// table stores a query's rows until the commit, with statistics. It also returns how many rows a second query gives, in which
// {table} is that table.
func (f *follower) table(ctx context.Context, query, then string) (name string, rows, more int64, err error) {
	name = f.newName()
	tags, err := f.conn.Script(ctx, sqltext.Fill("CREATE TEMP TABLE {table} ON COMMIT DROP AS {query}; ANALYZE {table}; "+then,
		sqltext.Parts{"table": name, "query": query}))
	if err != nil {
		return "", 0, 0, err
	}
	return name, tags[0].RowsAffected(), tags[len(tags)-1].RowsAffected(), nil
}

// note records a table's change, if anything is left of it in some columns.
func (f *follower) note(ctx context.Context, table sqltext.Name, change string, columns []incremental.Column) error {
	if change == "" {
		return nil
	}
	net, rows, _, err := f.table(ctx, incremental.Net(change, columns), "")
	if rows > 0 {
		f.changes[table] = net
	}
	return err
}

func (f *follower) keys(ctx context.Context, query string) (Outcome, error) {
	name, rows, nulls, err := f.table(ctx, query, "SELECT FROM {table} WHERE key IS NULL")
	o := Outcome{Unchanged: rows == 0, Count: rows, Why: f.why}
	if rows <= maxKeys {
		o.Keys = &incremental.Keys{Table: name, HasNull: nulls > 0}
	}
	return o, err
}

// touched finds which rows of a stage can have changed.
func (f *follower) touched(ctx context.Context, s *incremental.Stage) (Outcome, error) {
	why := s.Obstacle(f.changes)
	if why == nil {
		return f.keys(ctx, s.Touched(f.changes))
	}
	if f.why == nil && s.ReadsMost() {
		f.why = why
	}
	return Outcome{Why: f.why}, nil
}

// update brings a store up to date, and returns a table of its old and new rows, or nothing.
func (f *follower) update(ctx context.Context, s *incremental.Stage) (change string, err error) {
	change = f.newName()
	if s.Summed() {
		return change, f.add(ctx, s, change)
	}
	o, err := f.touched(ctx, s)
	if err != nil || o.Unchanged {
		return "", err
	}
	script := s.NoChange(change) + ";\n" + s.Replace(o.Keys, change)
	if s.Short(change) == "" {
		return change, f.conn.Exec(ctx, script)
	}
	short, err := f.conn.Count(ctx, script+";\n"+s.Short(change))
	if err != nil || short == 0 {
		return change, err
	}
	return change, f.conn.Exec(ctx, s.Replace(nil, change))
}

// add adds to a store's sums, and evaluates again the groups for which that is not enough.
func (f *follower) add(ctx context.Context, s *incremental.Stage, change string) error {
	stale := s.Stale(change)
	if stale == "" {
		return f.conn.Exec(ctx, s.Add(f.changes, change))
	}
	groups, err := f.conn.Count(ctx, s.Add(f.changes, change)+";\n"+stale)
	if err != nil || groups == 0 {
		return err
	}
	var o Outcome
	if s.Keyed() {
		if o, err = f.keys(ctx, stale); err != nil {
			return err
		}
	}
	return f.conn.Exec(ctx, s.Replace(o.Keys, change))
}
