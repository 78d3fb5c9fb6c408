package warehouse

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// A mart with @changes is refreshed by key. Each write of an input records, in
// its own transaction, the mart's keys of the old and new versions of its changed
// rows. Any doubt leaves a gap in that record, and a gap means a whole refresh.

const (
	// maxTouchedRows is the largest write whose keys are recorded; maxBatches is how many writes can wait for a mart.
	maxTouchedRows = 200_000
	maxBatches     = 100
)

// traceChanges checks each entry of @changes against the plan: every scan of the
// input must be limited, by a condition on the key, to the rows that the entry says.
func (p *Plan) traceChanges(ctx context.Context, c *pg.Conn, query string) error {
	if len(p.Step.Changes) == 0 {
		return nil
	}
	mart, err := p.probe(ctx, c, query)
	if err != nil {
		return err
	}
	p.Unproven = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(p.Step.Changes)) {
		schema, table, _ := strings.Cut(name, ".")
		input := sqltext.Name{Schema: schema, Name: table}
		if !slices.Contains(p.Inputs.Tables, input) {
			return p.Step.Errorf("@changes names %s, which this file does not read", name)
		}
		var items []string
		for i, expr := range p.Step.Changes[name] {
			items = append(items, "("+expr+") AS "+sqltext.Ident(p.Key[i]))
		}
		claimed, err := p.probe(ctx, c, "SELECT "+strings.Join(items, ", ")+" FROM "+input.SQL())
		if err != nil {
			return p.Step.Errorf("@changes: %s", err.Error())
		}
		if slices.Contains(p.Inputs.Opaque, input) {
			p.Unproven[name] = "whole, as a function reads it"
		}
		for _, claim := range claimed.scans { // one for each partition
			for _, s := range mart.scans {
				if s.table == claim.table {
					if err := p.compareClaim(name, claim, s); err != nil {
						return p.Step.Errorf("@changes cannot hold for %s: %w", name, err)
					}
				}
			}
		}
	}
	return nil
}

func (p *Plan) compareClaim(input string, claim, s *scan) error {
	ranks := slices.ContainsFunc(p.Step.File.Code, func(t sqltext.Token) bool { return t.Is("over", "limit", "fetch", "rollup", "cube", "grouping") })
	for _, name := range p.Key {
		want, found := s.exprs[name]
		got := claim.exprs[name]
		switch {
		case found && (want.sql == got.sql || want.plain && got.plain && want.columns[0] == got.columns[0]):
		case found && len(want.columns) > 0:
			return fmt.Errorf("the file takes %s from %s", name, strings.ReplaceAll(want.sql, "s.", ""))
		case !found && (ranks || s.initial):
			return fmt.Errorf("one value of %s can depend on rows of others, through a window, LIMIT, total or subquery", name)
		default:
			p.Unproven[input] = "whole, as the plan does not show that " + name + " comes from its rows alone"
		}
	}
	return nil
}

// recordingKeys makes a write's changes with apply, and records the keys that they touch for each follower.
func (x *write) recordingKeys(ctx context.Context, apply func(context.Context) error) error {
	// Triggers and cascades can change rows in ways that the diff does not show.
	if len(x.Followers) == 0 || x.diff == "" || !x.Changed() || x.Inserted+x.Updated+x.Removed > maxTouchedRows || x.Table.Triggers || x.Table.Placement != "" || x.refersToItself() {
		return apply(ctx)
	}
	stop := x.Detail.Time("record_keys")
	table, known := x.Table.Name.SQL(), slices.DeleteFunc(slices.Clone(x.columns), func(name string) bool { return slices.Contains(x.managed(), name) })
	before, err := TableVersion(ctx, x.main, x.Table.Name, false)
	if err != nil {
		return err
	}
	keys := map[string]string{} // by expression, which marts may share
	for _, mart := range x.Followers {
		exprs := mart.Changes[x.Step.Name]
		if _, done := keys[expression(exprs)]; done {
			continue
		}
		var values []string
		for _, expr := range exprs {
			values = append(values, "jsonb_agg(DISTINCT ("+expr+")::text)")
		}
		// An expression of columns that the file does not fill fails here, which leaves a gap.
		_ = x.main.Attempt(ctx, true, func() (err error) {
			keys[expression(exprs)], err = pg.Value[string](ctx, x.main, fmt.Sprintf(
				"SELECT jsonb_build_array(%s)::text FROM (SELECT %s FROM %s WHERE %s UNION ALL SELECT %s FROM %[3]s d JOIN %[6]s t ON %[7]s) AS %[8]s",
				strings.Join(values, ", "), sqltext.List("", known), x.diff, arriving, sqltext.List("t.", known), table, x.atAddress("t"), sqltext.Ident(x.Table.Name.Name)))
			return err
		})
	}
	stop()
	if err := apply(ctx); err != nil {
		return err
	}
	after, err := TableVersion(ctx, x.main, x.Table.Name, false)
	for _, mart := range x.Followers {
		if exprs := expression(mart.Changes[x.Step.Name]); keys[exprs] != "" && err == nil {
			err = x.main.Exec(ctx, `INSERT INTO etl.touched_keys SELECT $1, $2, $3, $4, $5, $6::text::jsonb
				WHERE (SELECT count(*) FROM etl.touched_keys WHERE step = $1) < $7 ON CONFLICT DO NOTHING`, mart.Name, x.Step.Name, before.Writes, after.Writes, exprs, keys[exprs], maxBatches)
		}
	}
	return err
}

func expression(exprs []string) string { return strings.Join(exprs, ", ") }

// Touched is, for each column of a mart's key, the values that changed rows had.
// The refresh covers every combination of them, which includes the keys touched.
type Touched struct {
	values []map[string]bool
	nulls  []bool
}

// Count is the most values that any column has.
func (t *Touched) Count() (n int) {
	for _, values := range t.values {
		n = max(n, len(values))
	}
	return n
}

// TakeTouched removes a mart's record, in its transaction. It returns the keys
// if the record leads from the versions last seen to the present ones, and otherwise why not.
func (p *Plan) TakeTouched(ctx context.Context, c *pg.Conn, seen, now map[string]string) (touched *Touched, whyNot string, err error) {
	type batch struct{ Input, Before, After, Expression, Keys string }
	batches, err := pg.Structs[batch](ctx, c, "DELETE FROM etl.touched_keys WHERE step = $1 RETURNING input, version_before, version_after, expression, keys::text", p.Step.Name)
	if err != nil {
		return nil, "", err
	}
	touched = &Touched{nulls: make([]bool, len(p.Key))}
	for range p.Key {
		touched.values = append(touched.values, map[string]bool{})
	}
	for _, input := range slices.Sorted(maps.Keys(now)) {
		for version := seen[input]; version != now[input]; {
			i := slices.IndexFunc(batches, func(b batch) bool {
				return b.Input == input && b.Before == version && b.Expression == expression(p.Step.Changes[input])
			})
			switch {
			case p.Step.Changes[input] == nil:
				return nil, "whole, as @changes does not cover " + input, nil
			case p.Unproven[input] != "":
				return nil, p.Unproven[input], nil
			case i < 0:
				return nil, "whole, as not every change of " + input + " was recorded", nil
			}
			var columns [][]*string
			if err := json.Unmarshal([]byte(batches[i].Keys), &columns); err != nil {
				return nil, "", err
			}
			for n, values := range columns {
				for _, value := range values {
					if touched.nulls[n] = touched.nulls[n] || value == nil; value != nil {
						touched.values[n][*value] = true
					}
				}
			}
			version = batches[i].After
			batches = slices.Delete(batches, i, i+1)
		}
	}
	if n := float64(touched.Count()); n > 1000 && n > p.Table.Rows/4 {
		return nil, "whole, as that is cheaper for so many keys", nil
	}
	return touched, "", nil
}

// onlyKeys is the condition that a row has a touched key. The planner pushes
// "= ANY (array)" through GROUP BY, which it would not do for "IN (SELECT ...)".
func (x *write) onlyKeys(alias string) string {
	var conditions []string
	for i, name := range x.Key {
		column, values := alias+"."+sqltext.Ident(name)+"::"+x.keyType(name), slices.Sorted(maps.Keys(x.Only.values[i]))
		condition := fmt.Sprintf("%s = ANY (%s::%s[])", column, sqltext.Literal(pg.ArrayText(values)), x.keyType(name))
		if strings.HasSuffix(x.keyType(name), "]") { // there is no array of arrays
			condition = "true"
		} else if x.Only.nulls[i] {
			condition += " OR " + alias + "." + sqltext.Ident(name) + " IS NULL"
		}
		conditions = append(conditions, "("+condition+")")
	}
	return strings.Join(conditions, " AND ")
}

// IndexKey gives a mart of the loader's own an index on its key, by which its rows are found.
func (p *Plan) IndexKey(ctx context.Context, c *pg.Conn) error {
	if own, err := isOwn(ctx, c, p.Table.Name); err != nil || !own || p.Identity != nil || p.Step.Layer != project.Marts {
		return err
	}
	name := fmt.Sprintf("%.40s_key_%.8s", strings.ToValidUTF8(p.Table.Name.Name[:min(40, len(p.Table.Name.Name))], ""), sqltext.Digest(append([]string{p.Step.Name}, p.Key...)...))
	return c.Exec(ctx, fmt.Sprintf("CREATE INDEX IF NOT EXISTS %s ON %s (%s)", sqltext.Ident(name), p.Table.Name.SQL(), sqltext.List("", p.Key)))
}
