package warehouse

import (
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

// gapsSQL lists, for each period that has new rows, the parts that no partition covers between its first row and its last.
const gapsSQL = `
	WITH covered AS (
		SELECT range_agg(%[1]s(bound[1]::%[2]s, bound[2]::%[2]s)) AS ranges FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid,
			regexp_match(pg_get_expr(relpartbound, 0), $$FROM \((?:'(.*)'|MINVALUE)\) TO \((?:'(.*)'|MAXVALUE)\)$$) bound
		WHERE inhparent = %[3]d AND bound IS NOT NULL)
	SELECT to_char(lower(gap), CASE WHEN lower(gap) = start THEN %[5]s ELSE 'YYYY_MM_DD_HH24MI' END), lower(gap)::text, upper(gap)::text
	FROM covered, json_to_recordset($1::text::json) p(start %[2]s, first %[2]s, last %[2]s),
		unnest(multirange(%[1]s(start, (start + interval '1 %[4]s')::%[2]s)) - coalesce(ranges, '{}')) gap
	WHERE gap && %[1]s(first, last, '[]') ORDER BY gap`

// addPartitions creates the partitions that the new rows need. Each is
// attached, since CREATE TABLE ... PARTITION OF would stop all readers.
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
	gaps, err := pg.Structs[struct{ Suffix, From, To string }](ctx, x.side, fmt.Sprintf(gapsSQL, rangeTypes[kind], kind, t.OID, period, sqltext.Literal(periodNames[period])), periods)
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
		err := x.side.Exec(ctx, fmt.Sprintf(`CREATE TABLE %s (LIKE %s INCLUDING ALL EXCLUDING INDEXES EXCLUDING IDENTITY EXCLUDING STATISTICS EXCLUDING COMMENTS);
			ALTER TABLE %[2]s ATTACH PARTITION %[1]s FOR VALUES FROM (%[3]s) TO (%[4]s)`, name.SQL(), t.Name.SQL(), sqltext.Literal(gap.From), sqltext.Literal(gap.To)))
		if err != nil {
			return pg.Locate(err, x.query, map[string]string{"23514": "Move those rows out of the default partition, or remove @partition.", pg.LockNotAvailable: advice[pg.LockNotAvailable]})
		}
		added = append(added, name.String())
		x.Detail["partitions_added"] = added
	}
	_, err = DeltaTableVersion(ctx, x.side, t.Name, true)
	return err
}

// derivedName is a table's name with a suffix. A name that would be too long keeps its start and a digest.
func derivedName(table sqltext.Name, suffix string) sqltext.Name {
	if room := 62 - len(suffix); len(table.Name) > room {
		table.Name = strings.ToValidUTF8(table.Name[:room-7], "") + "_" + sqltext.Digest(table.Name)[:6]
	}
	table.Name += "_" + suffix
	return table
}
