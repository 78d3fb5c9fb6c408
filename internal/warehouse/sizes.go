package warehouse

import (
	"context"
	"fmt"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/sqltext"
)

// Size is how many rows a table has.
type Size struct {
	Step  string
	Rows  int64
	Exact bool
}

// Sizes counts the rows of small tables, and takes the statistics' word for large ones. It waits for no lock.
func Sizes(ctx context.Context, c *pg.Conn, steps []string) ([]Size, error) {
	found, err := pg.Structs[struct {
		Step, Table string
		Rows        int64
		Small       bool
	}](ctx, c, `
		WITH locked AS MATERIALIZED (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation IS NOT NULL)
		SELECT step, c.oid::regclass::text, size.rows, c.relkind = 'r' AND size.rows < 10000 AND c.relpages < 200
			AND c.oid NOT IN (TABLE locked) AND has_table_privilege(c.oid, 'SELECT')
		FROM unnest($1::text[]) step
		JOIN pg_class c ON c.relname = substr(step, strpos(step, '.') + 1)::name AND c.relnamespace = to_regnamespace(split_part(step, '.', 1)),
		LATERAL (SELECT coalesce(sum(coalesce(nullif(pg_stat_get_live_tuples(oid), 0), greatest(reltuples, 0))), 0)::bigint
			FROM pg_class WHERE relkind = 'r' AND oid IN (`+treeSQL("c.oid")+`)) size(rows)`, steps)
	var sizes []Size
	var counts []string
	for _, t := range found {
		if c.Citus() && err == nil && t.Small { // the coordinator has no statistics of shards
			t.Rows, err = shardRows(ctx, c, t.Table)
			t.Small = t.Rows < 10000
		}
		if t.Small {
			counts = append(counts, fmt.Sprintf("(%s, (SELECT count(*) FROM %s), true)", sqltext.Literal(t.Step), t.Table))
		} else {
			sizes = append(sizes, Size{t.Step, t.Rows, false})
		}
	}
	if err != nil || len(counts) == 0 {
		return sizes, err
	}
	exact, err := pg.Structs[Size](ctx, c, "VALUES "+strings.Join(counts, ", "))
	return append(sizes, exact...), err
}
