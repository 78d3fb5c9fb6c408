package warehouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/sqltext"
)

// confine limits a delta to the partitions that its keys lie in, where the key
// has the partition column. The condition is of constants, so the planner neither reads nor locks the others.
func (x *write) confine(ctx context.Context) error {
	by, keys := x.Table.PartitionBy, x.fresh
	if by == "" || !x.partial() || x.ReadKeys != nil || x.rehearsing {
		return nil
	}
	if slices.Contains(x.traced, by) {
		keys, _ = x.touchedKeys()
	} else if !x.narrowed() || !slices.Contains(x.Identity, by) {
		return nil
	}
	column, kind := "t."+sqltext.Ident(by), x.keyType(by)
	condition := fmt.Sprintf("SELECT format(%s, min(%s), max(%[2]s)), count(%[2]s) < count(*) FROM %[3]s t", sqltext.Literal("BETWEEN %L::"+kind+" AND %L::"+kind), column, keys)
	if !x.Table.ByRange || !slices.Contains(slices.Concat(numberTypes, timeTypes), x.Table.Column(by).TypeOID) { // the partitions may not be in the order of min and max
		condition = fmt.Sprintf("SELECT CASE WHEN count(*) <= 1000 THEN format(%s, array_agg(v)) ELSE '' END, count(v) < count(*) FROM (SELECT DISTINCT %s FROM %s t LIMIT 1001) t(v)",
			sqltext.Literal("= ANY (%L::"+kind+"[])"), column, keys)
	}
	found, err := pg.Struct[struct {
		Test    string
		HasNull bool
	}](ctx, x.side, condition)
	if err != nil || found.Test == "" || found.HasNull || strings.HasSuffix(kind, "]") {
		return err
	}
	x.within = column + " " + found.Test
	if x.Table.Placement != "" { // the plan is of shards
		return nil
	}
	plan, err := x.main.Explain(ctx, fmt.Sprintf("SELECT 1 FROM %s t WHERE %s", x.Table.Name.SQL(), x.within))
	x.leaves = []string{}
	plan.Walk(func(n pg.PlanNode) {
		if n.Relation != "" {
			x.leaves = append(x.leaves, sqltext.Name{Schema: n.Schema, Name: n.Relation}.SQL())
		}
	})
	if err != nil {
		return err
	}
	x.Detail["partitions"] = len(x.leaves)
	own, err := pg.Value[bool](ctx, x.main, "SELECT NOT EXISTS (SELECT FROM pg_class WHERE oid = ANY ($1::text[]::regclass[]) AND NOT pg_has_role(relowner, 'USAGE'))", x.leaves)
	if !own { // another role's partition can be locked only through the table
		x.leaves = nil
	}
	return err
}

// confined is the condition that stored row t lies in a partition that the load can change.
func (x *write) confined() string { return cmp.Or(x.within, "true") }

// lock keeps other writers out of the table, or of the partitions that the load is confined to. Readers go on.
func (x *write) lock(ctx context.Context) error {
	defer x.Detail.Time("lock")()
	tables := []string{x.Table.Name.SQL()}
	if x.within != "" && x.leaves != nil {
		tables = x.leaves
	}
	if len(tables) == 0 {
		return nil
	}
	return x.main.Exec(ctx, "LOCK "+strings.Join(tables, ", ")+" IN SHARE ROW EXCLUSIVE MODE")
}

// reach ends the confinement if a stored row outside it meets a condition.
func (x *write) reach(ctx context.Context, condition string) error {
	if x.within == "" {
		return nil
	}
	found, err := pg.Value[bool](ctx, x.side, fmt.Sprintf("SELECT count(*) > 0 FROM %s t WHERE %s AND (%s) IS NOT TRUE", x.Table.Name.SQL(), condition, x.within))
	if err != nil || !found {
		return err
	}
	x.within = ""
	return x.lock(ctx)
}

// hasRows reports whether the table is not empty, looking at other partitions only if it must.
func (x *write) hasRows(ctx context.Context) (bool, error) {
	if x.within != "" {
		if found, err := pg.Value[bool](ctx, x.main, fmt.Sprintf("SELECT EXISTS (SELECT 1 FROM %s t WHERE %s)", x.Table.Name.SQL(), x.within)); err != nil || found {
			return found, err
		}
	}
	return HasRows(ctx, x.main, x.Table.Name)
}

func (x *write) estimatedRows(ctx context.Context, tables []string) (float64, error) {
	return pg.Value[float64](ctx, x.main, "SELECT coalesce(sum(greatest(reltuples, 0)), 0)::float8 FROM pg_class WHERE oid = ANY ($1::text[]::regclass[])", tables)
}
