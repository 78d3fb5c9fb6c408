package warehouse

import (
	"context"
	"fmt"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// The ways in which Citus stores a table.
const (
	hashed    = "hashed"    // in shards, by a column
	reference = "reference" // whole, on every node
	oneShard  = "one shard" // whole, on one node
	managed   = "managed"   // on the coordinator, but in Citus's metadata
)

func (t *Table) readPlacement(ctx context.Context, c *pg.Conn) error {
	found, err := pg.Structs[struct{ Placement, Column string }](ctx, c, `
		SELECT CASE WHEN partkey IS NOT NULL THEN $2 WHEN repmodel = 't' THEN $3 WHEN colocationid <> 0 THEN $4 ELSE $5 END,
			coalesce(column_to_column_name(logicalrelid, partkey), '')
		FROM pg_dist_partition WHERE logicalrelid = $1::oid`, t.OID, hashed, reference, oneShard, managed)
	if len(found) > 0 {
		t.Placement, t.DistributedBy = found[0].Placement, found[0].Column
	}
	return err
}

// placeLike is the statement that gives an empty table the placement of t.
func (t *Table) placeLike(name string) string {
	if t.Placement == reference {
		return fmt.Sprintf("SELECT create_reference_table(%s)", sqltext.Literal(name))
	}
	return fmt.Sprintf("SELECT create_distributed_table(%s, nullif(%s, ''), colocate_with => %s)", sqltext.Literal(name), sqltext.Literal(t.DistributedBy), sqltext.Literal(t.Name.SQL()))
}

// placedTable is a work table of a query's rows that lies where the table's own
// rows do, so that each worker compares and changes its shards by itself. It is
// made in the transaction, which thus cannot outlive a worker's crash that empties it.
func (x *write) placedTable(ctx context.Context, purpose, query string) (name string, rows int64, err error) {
	if x.Table.Placement == "" || x.Table.Placement == managed || x.gathers {
		return x.workTable(ctx, purpose, "AS "+query)
	}
	name = x.wh.workTable(x.Step.Name, purpose).SQL()
	x.work = append(x.work, name)
	rows, err = x.main.Count(ctx, fmt.Sprintf("DROP TABLE IF EXISTS %s; CREATE UNLOGGED TABLE %[1]s AS %s WITH NO DATA; %s; INSERT INTO %[1]s %[2]s",
		name, query, x.Table.placeLike(name)))
	return name, rows, err
}

// traceLocally traces the key. A plan that Citus makes does not show how a staging table
// is read, so if the file reads a table of Citus's it is planned over empty local likenesses.
func (p *Plan) traceLocally(ctx context.Context, c *pg.Conn) error {
	if !c.Citus() {
		return p.traceKey(ctx, c, nil)
	}
	var inputs []string
	for _, table := range p.Inputs.Tables {
		inputs = append(inputs, table.SQL())
	}
	placed, err := pg.Value[bool](ctx, c, "SELECT EXISTS (SELECT FROM unnest($1::text[]) name JOIN pg_dist_partition ON logicalrelid = to_regclass(name))", inputs)
	switch {
	case err != nil:
		return err
	case !placed:
		return p.traceKey(ctx, c, nil)
	case p.Step.Layer == project.Marts:
		p.Unproven = map[string]string{}
		for input := range p.Step.Changes {
			p.Unproven[input] = "whole, as it reads a table that Citus holds"
		}
		return nil
	}
	return c.Attempt(ctx, false, func() error {
		instead := map[sqltext.Name]string{}
		for _, ref := range p.Step.Refs.Tables {
			if ref.Schema != string(project.Staging) && instead[ref.Name] == "" {
				instead[ref.Name] = fmt.Sprintf(`pg_temp."nightload like %d"`, len(instead))
				if err := c.Exec(ctx, fmt.Sprintf("CREATE TEMP TABLE %s (LIKE %s INCLUDING INDEXES)", instead[ref.Name], ref.SQL())); err != nil {
					return err
				}
			}
		}
		return p.traceKey(ctx, c, instead)
	})
}

// gather copies stored rows to the coordinator: those with the delta's keys, or all. Citus cannot join
// its tables freely to the loader's own state, which verify, "as_loaded" and owners need.
func (x *write) gather(ctx context.Context, purpose string, byKey bool) (name string, err error) {
	condition := "true"
	if byKey {
		if condition, err = x.among(ctx, x.stagedKeys(x.scans, ""), x.traced); err != nil {
			return "", err
		}
	}
	name, rows, err := x.workTable(ctx, purpose, fmt.Sprintf("AS SELECT * FROM %s t WHERE %s", x.Table.Name.SQL(), condition))
	if err != nil {
		return "", err
	}
	return name, x.sample(ctx, name, rows, nil)
}

// sendable returns a query's keys in a form that Citus sends to every worker. They are stored
// first, as a function that catches errors cannot run while rows are being sent.
func (x *write) sendable(ctx context.Context, keys string) (string, error) {
	if x.Table.Placement == "" || keys == x.fresh {
		return keys, nil
	}
	x.sent++
	name, _, err := x.workTable(ctx, fmt.Sprint("sent", x.sent), "AS SELECT DISTINCT * FROM "+keys+" k")
	return "(TABLE " + name + ")", err
}

// awaitCommits waits for a load whose commit has yet to reach a worker that crashed. Until
// Citus recovers it, that worker shows the old rows, and holds the load's lock.
func (t *Table) awaitCommits(ctx context.Context, c *pg.Conn) error {
	return c.Attempt(ctx, false, func() error { return c.Exec(ctx, "LOCK "+t.Name.SQL()+" IN ROW EXCLUSIVE MODE") })
}

// shardRows is the workers' estimate of a table's rows; 0 for a local table.
func shardRows(ctx context.Context, c *pg.Conn, table string) (int64, error) {
	return pg.Value[int64](ctx, c, `SELECT coalesce(sum(result::float8), 0)::bigint
		FROM pg_dist_partition, run_command_on_shards(logicalrelid, 'SELECT greatest(reltuples, 0) FROM pg_class WHERE oid = %L::regclass')
		WHERE logicalrelid = $1::text::regclass AND success`, table)
}
