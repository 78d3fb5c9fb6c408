package warehouse

import (
	"context"
	"fmt"
	"strings"

	"nightload/internal/sqltext"
)

// probing is for the rows that a load touches, which are few and cached: an index beats what the default cost suggests.
const probing = "SET LOCAL random_page_cost = 1.1; "

// bulkPlanner lets a large comparison use the memory that the index builds after it may, and
// parallel workers: the planner expects every row to differ, and so to be too costly to gather.
const bulkPlanner = "SELECT set_config('work_mem', (pg_size_bytes(current_setting('maintenance_work_mem')) / 4096)::text, true); " +
	"SET LOCAL parallel_tuple_cost = 0; SET LOCAL parallel_setup_cost = 100; SET LOCAL min_parallel_table_scan_size = '2MB'; "

// workTable makes a scratch table from definition ("AS SELECT ..." or a column
// list), and returns its name and how many rows it got.
func (x *write) workTable(ctx context.Context, purpose, definition string) (name string, rows int64, err error) {
	if x.side == x.main {
		name = "pg_temp." + sqltext.Ident("nightload "+purpose)
		columns, query := "", definition
		if strings.HasPrefix(definition, "(") {
			columns, query = definition, ""
		}
		rows, err = x.side.Count(ctx, fmt.Sprintf("%sCREATE TEMP TABLE %s %s ON COMMIT DROP %s", probing, name, columns, query))
		return name, rows, err
	}
	name = x.wh.workTable(x.Step.Name, purpose).SQL()
	x.work = append(x.work, name)
	rows, err = x.side.Count(ctx, fmt.Sprintf("%sDROP TABLE IF EXISTS %s; CREATE UNLOGGED TABLE %[2]s %s", probing+bulkPlanner, name, definition))
	return name, rows, err
}

// sample gives the planner the size of a work table that is large enough for a bad join to hurt.
func (x *write) sample(ctx context.Context, table string, rows int64, columns []string) error {
	if rows <= 1000 || x.side == x.main && !strings.HasPrefix(table, "pg_temp.") { // Citus cannot always analyze in a transaction
		return nil
	}
	if len(columns) > 0 {
		table += " (" + sqltext.List("", columns) + ")"
	}
	return x.side.Exec(ctx, "SET LOCAL default_statistics_target = 5; ANALYZE "+table+"; RESET default_statistics_target")
}
