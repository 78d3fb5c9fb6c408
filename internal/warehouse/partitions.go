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

// maxNewPartitions keeps a column of junk dates from filling the catalog.
const maxNewPartitions = 1000

// rangeTypes has the range type for each type of column that @partition can cut.
var rangeTypes = map[string]string{"date": "daterange", "timestamp without time zone": "tsrange", "timestamp with time zone": "tstzrange"}

// periodNames spell the start of a period, for a partition's name.
var periodNames = map[string]string{"day": "YYYY_MM_DD", "week": `IYYY_"w"IW`, "month": "YYYY_MM", "year": "YYYY"}

func (p *Plan) checkPartitioning() error {
	t := p.Table
	if periodNames[p.Step.Partition] != "" && (!t.ByRange || !slices.Contains(p.columns, t.PartitionBy) || rangeTypes[t.Column(t.PartitionBy).Bare] == "") {
		return fmt.Errorf("@partition needs %s to be made with PARTITION BY RANGE on one date or timestamp column that this file fills", t.Name)
	}
	return nil
}

// gapsSQL lists, for each period that has new rows, the parts of it that hold one and that no partition covers.
const gapsSQL = `
	WITH covered AS (
		SELECT range_agg(%[1]s(bound[1]::%[2]s, bound[2]::%[2]s)) AS ranges FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid,
			regexp_match(pg_get_expr(relpartbound, 0), $$FROM \((?:'(.*)'|MINVALUE)\) TO \((?:'(.*)'|MAXVALUE)\)$$) bound
		WHERE inhparent = %[3]d AND bound IS NOT NULL)
	SELECT to_char(lower(gap), CASE WHEN lower(gap) = start THEN %[5]s ELSE 'YYYY_MM_DD_HH24MI' END), lower(gap)::text, upper(gap)::text
	FROM covered, json_to_recordset($1::text::json) p(start %[2]s, first %[2]s, last %[2]s),
		unnest(multirange(%[1]s(start, (start + interval '1 %[4]s')::%[2]s)) - coalesce(ranges, '{}')) gap
	WHERE gap && %[1]s(first, last, '[]') ORDER BY gap`

// addPartitions creates the partitions that the new rows need. Each is attached in a
// short transaction of its own, since CREATE TABLE ... PARTITION OF would stop all readers.
func (x *write) addPartitions(ctx context.Context) error {
	t, period := x.Table, x.Step.Partition
	if periodNames[period] == "" || x.rehearsing {
		return nil
	}
	defer x.Detail.Time("add_partitions")()
	kind := t.Column(t.PartitionBy).Bare
	periods, err := pg.Value[string](ctx, x.side, fmt.Sprintf(`SELECT coalesce(json_agg(p), '[]')::text FROM (
		SELECT date_trunc('%s', %s)::%s AS start, min(%[2]s) AS first, max(%[2]s) AS last FROM %[4]s n WHERE isfinite(%[2]s) GROUP BY 1) p`,
		period, sqltext.Ident(t.PartitionBy), kind, x.fresh))
	if err != nil {
		return err
	}
	return x.wh.Pool.Do(ctx, func(c *pg.Conn) error {
		gaps, err := pg.Structs[struct{ Suffix, From, To string }](ctx, c, fmt.Sprintf(gapsSQL, rangeTypes[kind], kind, t.OID, period, sqltext.Literal(periodNames[period])), periods)
		if err != nil || len(gaps) == 0 {
			return err
		}
		if len(gaps) > maxNewPartitions {
			return x.Step.Errorf("these rows need %d new partitions, from %s to %s, and one load makes at most %d: leave out the wrong dates, choose a longer @partition, or backfill in chunks",
				len(gaps), gaps[0].From, gaps[len(gaps)-1].To, maxNewPartitions)
		}
		added, _ := x.Detail["partitions_added"].([]string)
		for _, gap := range gaps {
			name := derivedName(t.Name, gap.Suffix)
			err := c.Exec(ctx, fmt.Sprintf(`CREATE TABLE %s (LIKE %s INCLUDING ALL EXCLUDING INDEXES EXCLUDING IDENTITY EXCLUDING STATISTICS EXCLUDING COMMENTS);
				ALTER TABLE %[2]s ATTACH PARTITION %[1]s FOR VALUES FROM (%[3]s) TO (%[4]s)`, name.SQL(), t.Name.SQL(), sqltext.Literal(gap.From), sqltext.Literal(gap.To)))
			if err != nil {
				return pg.Locate(err, x.query, map[string]string{"23514": "Move those rows out of the default partition, or remove @partition.", pg.LockNotAvailable: advice[pg.LockNotAvailable]})
			}
			added = append(added, name.String())
			x.Detail["partitions_added"] = added
		}
		_, err = DeltaTableVersion(ctx, c, t.Name, true)
		return err
	})
}

// derivedName is a table's name with a suffix. A name that would be too long keeps its start and a digest.
func derivedName(table sqltext.Name, suffix string) sqltext.Name {
	if room := 62 - len(suffix); len(table.Name) > room {
		table.Name = strings.ToValidUTF8(table.Name[:room-7], "") + "_" + sqltext.Digest(table.Name)[:6]
	}
	table.Name += "_" + suffix
	return table
}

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
	if !x.Table.ByRange || x.Table.Column(by).IsText || kind == "uuid" { // values that the partitions are not in the order of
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
	x.Detail["partitions"] = len(x.leaves)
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
	if x.Filled {
		return true, nil
	}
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
