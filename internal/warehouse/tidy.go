package warehouse

import (
	"context"
	"strings"

	"nightload/internal/pg"
)

// tidy does after a committed write what autovacuum would do too late. The rows are in, so a failure is only noted.
func (x *write) tidy(ctx context.Context) {
	if !x.Changed() || x.Table.Placement != "" && !x.WasEmpty { // each worker's autovacuum sees to its shards
		return
	}
	x.maintain(ctx, "vacuum", "VACUUM (SKIP_LOCKED, TRUNCATE false) ", x.wasteful(ctx))
	x.maintain(ctx, "analyze", "ANALYZE (SKIP_LOCKED) ", x.unknown(ctx))
}

func (x *write) maintain(ctx context.Context, phase, command string, tables []string) {
	if len(tables) == 0 {
		return
	}
	defer x.Detail.Time(phase)()
	if err := x.main.Exec(ctx, command+strings.Join(tables, ", ")); err != nil {
		x.Detail[phase] = err.Error()
	}
}

// unknown is the table, or the partitions that the write was confined to, if a tenth of the rows have changed.
func (x *write) unknown(ctx context.Context) []string {
	tables, stored := []string{x.Table.Name.SQL()}, x.Table.Rows
	if len(x.leaves) > 0 {
		tables = x.leaves
		stored, _ = x.estimatedRows(ctx, tables)
	} else if x.MoreToCome {
		return nil
	}
	if float64(x.Inserted+x.Updated+x.Removed) < stored/10 {
		return nil
	}
	return tables
}

// wasteful is the table, or those of its partitions, in which earlier nights have left a twentieth of the rows
// dead. Autovacuum waits for a fifth, and the table grows until then. Beyond that it is left to autovacuum.
func (x *write) wasteful(ctx context.Context) []string {
	if x.Updated+x.Removed == 0 || x.Table.Rows < bulkRows || x.delta != nil && x.delta.Window.To != nil {
		return nil
	}
	tables, _ := pg.Values[string](ctx, x.main, `SELECT oid::regclass::text FROM pg_class WHERE oid IN (`+treeSQL("$1::oid")+`)
		AND relkind = 'r' AND reltuples > 0 AND pg_stat_get_dead_tuples(oid) BETWEEN reltuples / 20 AND reltuples / 5 - $2::float8`, x.Table.OID, float64(x.Updated+x.Removed))
	return tables
}
