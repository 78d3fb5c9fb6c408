package warehouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/sqltext"
	"nightload/internal/suggest"
)

// trace is how a file's key comes from its staging tables.
type trace struct {
	// scans give the keys that a staging table touches; traced are the key columns that they all give.
	scans  []*scan
	traced []string
	// constants are key columns with one value in the whole result. Rows with another are not this load's.
	constants map[string]keyExpr
	// origins maps a result column to the staging column that it passes through.
	origins map[string]origin

	single   bool // each staging row gives at most one row
	oneToOne bool // each staging row gives exactly one row
	distinct bool // no two result rows can share the identity
	driven   bool // every result row comes from a row of the first scan's table
	derived  bool // or else from a row of a table that is not staging
	usage
	// oneRowPerKey is set when the source is known to have at most one row for a key.
	oneRowPerKey bool
	// versionsBy are the expressions by which staging rows are versions of each other, of which the newest counts.
	versionsBy []string
	// doubtful are columns by which the file may be picking among siblings, rather than judging the newest version.
	doubtful []string
	// versioned is set when the source's keys show that it keeps versions.
	versioned bool
	// version is the result column that passes the cursor through.
	version  string
	estimate float64
}

type origin struct {
	table  sqltext.Name
	column string
}

// traceKey plans the file with some tables read in place of those that it names.
func (p *Plan) traceKey(ctx context.Context, c *pg.Conn, instead map[sqltext.Name]string) error {
	inlined, _ := p.Step.Query(p.Params, append(p.Step.File.Inline(), substitutions(p.Step, instead)...)...)
	if p.Step.Layer == project.Marts {
		return p.traceChanges(ctx, c, inlined.Text)
	}
	natural, err := c.Explain(ctx, inlined.Text)
	if err != nil {
		return err
	}
	single, filters := singleScan(natural)
	p.estimate, p.single, p.oneToOne = natural.Rows, single, single && !filters
	if p.Mode == project.Replace && (p.Delta == nil || p.Identity == nil) { // otherwise a later file may hold a newer version
		return nil
	}
	pr, err := p.probe(ctx, c, inlined.Text)
	if err != nil {
		return err
	}
	pr.scans = slices.DeleteFunc(pr.scans, func(s *scan) bool { return s.table.Schema != string(project.Staging) })
	p.constants = pr.constants
	maps.DeleteFunc(p.constants, func(name string, _ keyExpr) bool { _, passed := p.origins[name]; return passed })
	if len(p.staged) == 0 || len(pr.scans) == 0 { // no scan is left of a file that can give no rows
		p.NeedsWhole = "the file gives no rows"
		return nil
	}

	local := p.chooseScans(pr.scans)
	if len(p.scans) > 0 {
		table := p.scans[0].table
		p.usage, p.driven = usageOf(natural, table), drivenBy(natural, func(t sqltext.Name) bool { return t == table })
		p.derived = !p.driven && drivenBy(natural, func(t sqltext.Name) bool { return t.Schema != string(project.Staging) })
		for _, s := range pr.scans { // the other branches of a UNION, or the other side of an outer join
			if !p.driven && s.table != table && slices.Equal(agreed(p.Key, []*scan{s}), p.traced) {
				p.scans = append(p.scans, s)
			}
		}
		if alone := p.scans[len(p.scans)-1].table == table; alone {
			p.narrow(p.shape(table))
			columns, plain := p.sourceColumns(p.traced)
			p.oneRowPerKey = plain && p.shape(table).Unique(columns)
			columns, plain = p.sourceColumns(p.Identity)
			p.distinct = single && plain && p.shape(table).Unique(columns)
		}
	}
	if err := p.checkTrace(local); err != nil {
		return p.Step.Errorf("%w", err)
	}
	if p.Delta != nil && len(local) > 0 {
		grouped, _ := groups(natural, p.Delta.Step.Table)
		p.planDelta(local, grouped && p.Step.Refs.Groups)
	}
	return nil
}

// probe plans a query that has the key's columns, with a marker for each.
func (p *Plan) probe(ctx context.Context, c *pg.Conn, query string) (*probe, error) {
	pr := &probe{key: p.Key, constants: map[string]keyExpr{}}
	var conditions []string
	for i, name := range p.Key {
		conditions = append(conditions, fmt.Sprintf("f.%s::%s = %s::%[2]s", sqltext.Ident(name), p.keyType(name), marker(i)))
	}
	marked, err := c.Explain(ctx, fmt.Sprintf("SELECT * FROM (%s\n) f WHERE %s", query, strings.Join(conditions, " AND ")))
	pr.walk(marked, map[string]keyExpr{}, true)
	pr.correlate()
	return pr, err
}

// narrow replaces rows by the part of the table's key that is unique in the
// source. Otherwise a row would be doubled when the rest of its key changed,
// such as the date that a partitioned table's key must include.
func (p *Plan) narrow(shape *source.Shape) {
	for _, unique := range shape.Uniques {
		part := slices.DeleteFunc(slices.Clone(p.traced), func(name string) bool {
			e := p.scans[0].exprs[name]
			return len(e.columns) > 0 && (!e.plain || !slices.Contains(unique, e.columns[0]))
		})
		if columns, _ := p.sourceColumns(part); len(p.Step.Key) == 0 && source.Contains(columns, unique) {
			p.traced = part
			return
		}
	}
}

// keyType is the type in which keys are compared. A length is left off, as a cast would cut to it.
func (p *Plan) keyType(name string) string {
	if column := p.Table.Column(name); column.IsText || strings.Contains(column.Bare, "bit") {
		return column.Bare
	}
	return p.Table.Column(name).Type
}

func (p *Plan) shape(table sqltext.Name) *source.Shape {
	return p.staged[slices.IndexFunc(p.staged, func(s *source.Shape) bool { return s.Step.Table == table })]
}

// findOrigins uses the server's row description, which names the column behind each one passed through.
func (p *Plan) findOrigins(ctx context.Context, c *pg.Conn) error {
	p.origins = map[string]origin{}
	for _, shape := range p.staged {
		columns, err := pg.Structs[struct {
			Table  uint32
			Number uint16
			Name   string
		}](ctx, c, "SELECT attrelid, attnum, attname::text FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0", shape.Step.Table.SQL())
		if err != nil {
			return err
		}
		for _, f := range p.fields {
			for _, column := range columns {
				if f.TableOID != column.Table || f.TableAttributeNumber != column.Number {
					continue
				}
				p.origins[f.Name] = origin{shape.Step.Table, column.Name}
				if shape == p.Delta && shape.VersionColumn() == column.Name && sameType(f, p.Table.Column(f.Name)) {
					p.version = f.Name
				}
			}
		}
	}
	return nil
}

// chooseScans picks the scans that the key comes from. It returns the key
// columns by which the planner proved that the delta can be taken apart.
func (p *Plan) chooseScans(all []*scan) (local []string) {
	all = slices.DeleteFunc(all, func(s *scan) bool {
		return !slices.ContainsFunc(p.staged, func(shape *source.Shape) bool { return shape.Step.Table == s.table })
	})
	of := func(table sqltext.Name) []*scan {
		return slices.DeleteFunc(slices.Clone(all), func(s *scan) bool { return s.table != table })
	}
	if p.Delta != nil {
		local = agreed(p.Key, of(p.Delta.Step.Table))
	}
	for _, s := range all {
		for _, name := range p.Key {
			if o := p.origins[name]; o.table == s.table && len(s.exprs[name].columns) == 0 {
				// The planner had nothing, or the constant that the file's WHERE compares it with.
				s.exprs[name] = p.converted(name, columnExpr(o.column))
			}
			if e, ok := s.exprs[name]; ok {
				s.exprs[name] = p.tolerant(s.table, name, p.checkPlain(s.table, e))
			}
		}
	}
	best := -1
	for _, shape := range p.staged {
		scans := of(shape.Step.Table)
		traced, score := agreed(p.Key, scans), 0
		for _, name := range traced {
			if score += min(1, len(scans[0].exprs[name].columns)) * 2; p.origins[name].table == shape.Step.Table {
				score++
			}
		}
		if (score > best && score > 0 && p.Delta == nil) || (shape == p.Delta && score > 0) {
			p.scans, p.traced, best = scans, traced, score
		}
	}
	return slices.DeleteFunc(local, func(name string) bool {
		return len(p.scans) == 0 || len(p.scans[0].exprs[name].columns) == 0
	})
}

// agreed lists the key columns that every scan gives in the same way, or as a constant.
func agreed(key []string, scans []*scan) []string {
	return slices.DeleteFunc(slices.Clone(key), func(name string) bool {
		return len(scans) == 0 || slices.ContainsFunc(scans, func(s *scan) bool {
			e, ok := s.exprs[name]
			first := scans[0].exprs[name]
			return !ok || e.sql != first.sql && len(e.columns)+len(first.columns) > 0
		})
	})
}

// converted notes that a column passed through is no longer plain if the table stores it in another type.
func (p *Plan) converted(name string, e keyExpr) keyExpr {
	column := p.Table.Column(name)
	if f, given := p.field(name); given && column.TypeOID != f.DataTypeOID && !column.IsText {
		e.sql += "::" + p.keyType(name)
		e.plain = slices.Contains([]string{"smallint", "bigint", "integer", "numeric"}, column.Type)
	}
	return e
}

// checkPlain holds a cast to a number to integer columns: '01' and '1', or 1.2 and 1.4, would fall together.
func (p *Plan) checkPlain(table sqltext.Name, e keyExpr) keyExpr {
	tokens, _, _ := sqltext.Lex(e.sql)
	for i, t := range tokens {
		if e.plain && t.Is("::") && tokens.At(i+1).Is("smallint", "bigint", "integer", "numeric") {
			e.plain = slices.ContainsFunc(p.shape(table).Columns, func(c source.Column) bool {
				return c.Name == e.columns[0] && (slices.Contains([]string{"smallint", "integer", "bigint"}, c.Type) || strings.HasSuffix(c.Type, ",0)"))
			})
		}
	}
	return e
}

// tolerant makes a key that is read from text come out NULL where the text is
// junk. Keys are taken of all staging rows, also those that the file's WHERE keeps from its cast.
func (p *Plan) tolerant(table sqltext.Name, name string, e keyExpr) keyExpr {
	tokens, _, _ := sqltext.Lex(e.sql)
	parts := unwrap(tokens).Split("::")
	fromText := slices.ContainsFunc(p.shape(table).Columns, func(c source.Column) bool {
		return slices.Contains(e.columns, c.Name) && (c.Type == "text" || strings.HasPrefix(c.Type, "character"))
	})
	if len(parts) > 1 && fromText && !p.oneToOne && !p.Table.Column(name).IsText {
		last := parts[len(parts)-2]
		e.sql = fmt.Sprintf("etl.try_cast((%s)::text, NULL::%s)", e.sql[parts[0][0].Pos:last[len(last)-1].End()], p.keyType(name))
	}
	return e
}

// sourceColumns lists the staging columns behind key columns, and whether they map one to one.
func (p *Plan) sourceColumns(names []string) (columns []string, plain bool) {
	plain = true
	for _, name := range names {
		e, ok := p.scans[0].exprs[name]
		if o := p.origins[name]; !ok && o.table == p.scans[0].table {
			e, ok = p.checkPlain(o.table, p.converted(name, columnExpr(o.column))), true
		}
		plain = plain && ok && (e.plain || len(e.columns) == 0)
		columns = append(columns, e.columns...)
	}
	slices.Sort(columns)
	return slices.Compact(columns), plain
}

// checkTrace refuses a file for which a delta, or keeping deleted rows, would give wrong rows.
func (p *Plan) checkTrace(local []string) error {
	for _, typed := range p.Step.Siblings {
		if p.Delta == nil {
			return errors.New("@siblings applies only to a file that reads a staging table with a @cursor")
		} else if !slices.Contains(p.Delta.Names(), typed) {
			return fmt.Errorf("@siblings: %s has no column %q%s", p.Delta.Step.Name, typed, suggest.Hint(typed, p.Delta.Names()))
		}
	}
	key := strings.Join(p.Key, ", ")
	if p.Delta != nil && len(local) == 0 && p.Delta.Step.Kind == project.Files {
		p.NeedsWhole = "a key can depend on the rows of any file"
	} else if p.Delta != nil && len(local) == 0 {
		return fmt.Errorf("%s holds only the rows that changed, but here a key (%s) can depend on rows of other keys, through an aggregate, ROLLUP, window, LIMIT or join, "+
			"or does not come from that table: load the rows into a dwh table and compute this in a mart, choose a @key that the file groups by, or remove @cursor from %s",
			p.Delta.Step.Name, key, p.Delta.Step.File.Path)
	}
	if p.Step.Lookups == project.AsLoaded && len(p.traced) == 0 {
		return fmt.Errorf(`@lookups = "as_loaded" needs a key that comes from the staging table, and (%s) does not`, key)
	}
	if len(p.traced) == len(p.Key) || p.oneRowPerKey || p.derived || p.Mode == project.Replace || p.Step.Deletes != project.Keep || len(p.traced) == 0 && p.oneToOne {
		return nil
	}
	fix := "select the key from one staging table"
	if len(p.traced) > 0 {
		fix = fmt.Sprintf(`replace rows by the part that does with @key = ["%s"]`, strings.Join(p.traced, `", "`))
	}
	return fmt.Errorf(`not all of the key (%s) comes from a staging table, so a row that this file now leaves out cannot be told from one deleted at the source: %s, or remove both kinds with @deletes = "remove"`, key, fix)
}
