package warehouse

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// Version tells apart the states of a table's rows.
type Version struct {
	// Life changes when the table is truncated or recreated.
	Life string
	// Writes changes with every write.
	Writes string
	// Watched is set when Writes is counted by the trigger.
	Watched bool
}

// member is one of the tables through which a table's rows can be written:
// itself, its partitions and the tables that it is a partition of.
type member struct {
	Name        string
	OID         uint32
	Self        bool
	Trigger     string // the trigger's row version, which disabling it changes; empty if it is missing
	Watchable   bool
	Columns     string // row versions too: ALTER TABLE changes values without firing triggers
	Writes      int64
	Truncations int64
	File        uint32
}

// Logical replication's writes fire no statement triggers, so a subscribed table cannot be watched.
const membersSQL = `
	WITH RECURSIVE self AS (
		SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = $1 AND c.relname = $2
	), down AS (SELECT oid FROM self UNION SELECT inhrelid FROM pg_inherits JOIN down ON inhparent = down.oid
	), up AS (SELECT oid FROM self UNION SELECT inhparent FROM pg_inherits JOIN up ON inhrelid = up.oid)
	SELECT m.oid::regclass::text, m.oid, m.oid = (TABLE self),
		coalesce((SELECT xmin::text FROM pg_trigger WHERE tgrelid = m.oid AND tgname = 'nightload_changed' AND tgenabled = 'A'), ''),
		(SELECT relkind IN ('r', 'p') AND pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = m.oid)
			AND NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = m.oid),
		(SELECT coalesce(string_agg(xmin::text, ',' ORDER BY attnum), '') FROM pg_attribute WHERE attrelid = m.oid AND attnum > 0),
		coalesce(n.writes, 0), coalesce(n.truncations, 0), (SELECT relfilenode FROM pg_class WHERE oid = m.oid)
	FROM (TABLE down UNION TABLE up) m,
	LATERAL (SELECT sum(writes)::bigint, sum(truncations)::bigint FROM etl.table_change WHERE relid = m.oid) n(writes, truncations)
	ORDER BY m.oid`

// The lock makes steps that want the same trigger take turns.
const watchSQL = `LOCK ONLY %[1]s IN SHARE ROW EXCLUSIVE MODE;
IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = %[2]d AND tgname = 'nightload_changed' AND tgenabled = 'A') THEN
	CREATE OR REPLACE TRIGGER nightload_changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON %[1]s
	FOR EACH STATEMENT EXECUTE FUNCTION etl.note_change();
	ALTER TABLE %[1]s ENABLE ALWAYS TRIGGER nightload_changed;
END IF;`

// TableVersion reads a table's version, first putting the counting trigger on
// it if install is set. Where that cannot be, its rows are hashed instead.
// Statistics counters would not do: they lag.
func TableVersion(ctx context.Context, c *pg.Conn, table sqltext.Name, install bool) (Version, error) {
	return tableVersion(ctx, c, table, install, true)
}

// DeltaTableVersion is TableVersion for the step that merges deltas into the table by a
// cursor. That step would do the same whatever the hash, so the table is not read for one.
func DeltaTableVersion(ctx context.Context, c *pg.Conn, table sqltext.Name, install bool) (Version, error) {
	return tableVersion(ctx, c, table, install, false)
}

func tableVersion(ctx context.Context, c *pg.Conn, table sqltext.Name, install, hash bool) (Version, error) {
	members, err := pg.Structs[member](ctx, c, membersSQL, table.Schema, table.Name)
	if err != nil || len(members) == 0 {
		return Version{Life: "missing", Writes: "missing"}, err
	}
	var missing, writes strings.Builder
	var self member
	var truncations int64
	watchable := true
	for _, m := range members {
		if m.Trigger == "" {
			_, _ = fmt.Fprintf(&missing, watchSQL, m.Name, m.OID)
		}
		if m.Self {
			self = m
		}
		watchable, truncations = watchable && m.Watchable, truncations+m.Truncations
		_, _ = fmt.Fprintln(&writes, m.OID, m.Trigger, m.Columns, m.Writes)
	}
	v := Version{Life: fmt.Sprintf("%d/%d", self.OID, truncations), Writes: sqltext.Digest(writes.String())}
	row := "ROW(t.*)"
	if c.Citus() {
		if t, err := LoadTable(ctx, c, table); err != nil {
			return v, err
		} else if t.Placement != "" { // its writes pass no trigger of the coordinator's, but each leaves its transaction's id
			watchable, row, v.Life = false, "t.xmin", fmt.Sprintf("%d/file %d", self.OID, self.File)
			if hash && self.Watchable {
				if err := t.awaitCommits(ctx, c); err != nil {
					return v, err
				}
			}
		}
	}
	switch {
	case watchable && missing.Len() == 0:
		v.Watched = true
	case watchable && install:
		if err := c.Exec(ctx, "DO "+sqltext.Literal("BEGIN "+missing.String()+" END")); err != nil {
			return v, err
		}
		return tableVersion(ctx, c, table, false, hash)
	case hash:
		var sum string
		sum, err = pg.Value[string](ctx, c, fmt.Sprintf("SELECT count(*) || '/' || coalesce(sum(hashtextextended(%s::text, 0)), 0) FROM %s t", row, table.SQL()))
		v.Writes += sum
	}
	return v, err
}

// Versions reads the version of each input. A step calls it before it reads
// them, so a write in between shows as a change next time.
func (in *Inputs) Versions(ctx context.Context, c *pg.Conn, whole []*Extract, install bool) (map[string]string, error) {
	versions := maps.Clone(in.Code)
	settings, err := pg.Value[string](ctx, c, `SELECT concat_ws(' ', VARIADIC ARRAY(SELECT current_setting(name) FROM unnest($1::text[]) name))`,
		[]string{"TimeZone", "DateStyle", "search_path", "lc_time", "lc_numeric", "lc_monetary", "default_text_search_config"})
	if err != nil {
		return nil, err
	}
	versions["the server's settings"] = sqltext.Digest(settings)
	for _, e := range whole {
		versions[e.Table().String()] = e.Digest
	}
	for _, table := range in.Tables {
		if table.Schema != string(project.Staging) {
			v, err := TableVersion(ctx, c, table, install)
			if err != nil {
				return nil, err
			}
			versions[table.String()] = v.Writes
		}
	}
	return versions, nil
}
