package warehouse

import (
	"context"
	"strings"
)

// tidy updates the statistics after a committed write that changed a tenth of the table, or of the partitions that it
// was confined to. The rows are in, so a failure is only noted: autovacuum will get to it.
func (x *write) tidy(ctx context.Context) {
	if !x.Changed() {
		return
	}
	tables, stored := []string{x.Table.Name.SQL()}, x.Table.Rows
	if x.Table.Placement != "" && !x.WasEmpty { // each worker's autovacuum sees to its shards
		return
	} else if len(x.leaves) > 0 {
		tables = x.leaves
		stored, _ = x.estimatedRows(ctx, tables)
	} else if x.MoreToCome {
		return
	}
	if float64(x.Inserted+x.Updated+x.Removed) < stored/10 {
		return
	}
	defer x.Detail.Time("analyze")()
	if err := x.main.Exec(ctx, "ANALYZE (SKIP_LOCKED) "+strings.Join(tables, ", ")); err != nil {
		x.Detail["analyze"] = err.Error()
	}
}
