package loader

import (
	"context"
	"errors"
	"slices"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
	"nightload/internal/warehouse"
)

// runTable brings a dwh table or a mart that is one SELECT up to date.
func (r *run) runTable(ctx context.Context, t *task) error {
	if delta := r.graph.Delta(t.step); delta != nil {
		r.stages[delta].use.Lock()
		defer r.stages[delta].use.Unlock()
	}
	return r.Warehouse.Pool.Do(ctx, func(c *pg.Conn) error {
		err := r.loadTable(ctx, c, t, "")
		if errors.Is(err, warehouse.ErrRepeatedKeys) {
			err = r.loadTable(ctx, c, t, repeatedKeys)
		}
		return err
	})
}

// loadTable is one attempt. whole, if not empty, is a reason to read the whole source.
func (r *run) loadTable(ctx context.Context, c *pg.Conn, t *task, whole string) (err error) {
	step := t.step
	load := warehouse.Load{Hidden: r.hidden(step), AllowRemoval: r.AllowRemoval, Chunked: r.chunk != nil && r.chunk.count > 1, MoreToCome: r.chunk != nil && !r.chunk.last, Detail: t.detail(), Progress: t.progress}
	if load.Extracts, err = r.wholeExtracts(ctx, c, t); err != nil {
		return err
	}
	stop := t.detail().Time("plan")
	table, versions, err := r.inspect(ctx, c, step, load.Extracts)
	if stop(); err != nil {
		return err
	}
	load.Plan, load.Owners = table.plan, table.owners()
	load.Filled = table.state.HasRows && table.state.TableVersion == table.version.Writes && table.version.Watched
	load.Edited = table.edited() && step.OnEdit != project.Keep
	load.Rekeyed = load.Edited && table.plan.Rekeys(table.state.Definition)

	if done, err := r.streamTable(ctx, c, t, table, load, versions); done || err != nil {
		return err
	}
	var delta *warehouse.Extract
	if load.Delta != nil {
		if delta, load.Doubt, err = r.deltaFor(ctx, c, t, table, versions, whole); err != nil {
			return err
		}
		load.Extracts, load.NewSource = append(load.Extracts, delta), differs(table.state.Source, identity(load.Delta))
		if files := delta.Window.Files; files != nil && len(files) == 0 {
			t.skip("no file is new or changed")
			if err := table.ledger.restamp(ctx, c, table); err != nil {
				return err
			}
			return r.checkUnchanged(ctx, c, step)
		}
		if table.ledger != nil {
			load.Renamed, load.Redelivered = table.ledger.renamed(delta), table.ledger.again
		} else if r.chunk == nil && step.Deletes != project.Keep {
			src, err := r.source(ctx, load.Delta.Step.Source)
			if err != nil {
				return err
			}
			load.ReadKeys = src.Extract
		}
	} else if t.Detail["why"] = table.outdated(versions); t.Detail["why"] == "" && r.report == nil {
		delete(t.Detail, "why")
		t.skip("nothing that it reads has changed")
		return r.checkUnchanged(ctx, c, step)
	}
	if err := c.Begin(ctx); err != nil {
		return err
	}
	if len(step.Changes) > 0 && r.report == nil {
		if load.Only, err = table.touchedKeys(ctx, c, versions, t.detail()); err != nil {
			return err
		}
	}
	load.Followers = slices.DeleteFunc(slices.Clone(r.Project.Steps), func(s *project.Step) bool { return s.Changes[step.Name] == nil })
	if r.report != nil {
		return r.compare(ctx, c, t, table, load, versions)
	}
	load.Postpone = !slices.Contains(r.postponedSteps(), step) && slices.ContainsFunc(load.Table.Children, func(k warehouse.ForeignKey) bool {
		return k.Child != step.Table && slices.ContainsFunc(r.steps, func(s *project.Step) bool { return s.Table == k.Child && s.Layer == project.DWH })
	})
	result, err := r.Warehouse.Write(ctx, c, load, func(result warehouse.Result) error {
		return r.commitTable(ctx, c, t, table, result, delta, versions)
	})
	if err != nil {
		return err
	}
	r.account(t, table, result)
	return nil
}

func (r *run) commitTable(ctx context.Context, c *pg.Conn, t *task, table *target, result warehouse.Result, delta *warehouse.Extract, versions map[string]string) error {
	defer t.detail().Time("commit")()
	states, err := table.statesAfter(ctx, c, result, delta, versions)
	if err != nil {
		return err
	}
	return r.commit(ctx, c, t.step, states)
}

// inspect plans a step and reads the versions of its inputs. For a mart it
// leaves a transaction open, in which the table has the file's columns.
func (r *run) inspect(ctx context.Context, c *pg.Conn, step *project.Step, extracts []*warehouse.Extract) (*target, map[string]string, error) {
	inputs, err := r.inputsOf(ctx, c, step)
	if err != nil {
		return nil, nil, err
	}
	versions, err := inputs.Versions(ctx, c, extracts, !r.readOnly())
	if err != nil {
		return nil, nil, step.Errorf("%w", err)
	}
	if step.Layer == project.Marts && r.report == nil {
		if err := c.Begin(ctx); err != nil {
			return nil, nil, err
		}
		if err := warehouse.ShapeMart(ctx, c, step, r.params); err != nil {
			return nil, nil, err
		}
	}
	plan, err := r.plan(ctx, c, step)
	if err != nil {
		return nil, nil, err
	}
	table, err := r.target(ctx, c, step)
	if err != nil {
		return nil, nil, step.Errorf("%w", err)
	}
	table.plan = plan
	return table, versions, nil
}

// deltaFor sees that the staging table holds what a step needs.
func (r *run) deltaFor(ctx context.Context, c *pg.Conn, t *task, table *target, versions map[string]string, whole string) (e *warehouse.Extract, doubt, err error) {
	shape := table.plan.Delta
	n, err := table.need(ctx, c, shape, versions)
	if err != nil {
		return nil, nil, err
	}
	if whole != "" {
		n = need{why: whole}
	}
	e, _, err = r.ensure(ctx, c, t, shape.Step, n)
	if err == nil && rewound(n, e) {
		n = need{why: "the source's cursor went back", notable: true}
		e, _, err = r.ensure(ctx, c, t, shape.Step, n)
	}
	if err != nil {
		return nil, nil, err
	}
	if describeWindow(t.detail(), e, n.why); n.notable {
		t.Detail["note"] = "read everything: " + n.why
	}
	return e, n.doubt, nil
}

// account puts a committed write in its task's log entry.
func (r *run) account(t *task, table *target, result warehouse.Result) {
	if !slices.Contains(r.postponedSteps(), t.step) {
		t.Read += result.Read
	}
	t.Deleted += result.Updated + result.Removed
	t.Written += result.Updated + result.Inserted
	for name, rows := range map[string]int64{"inserted": result.Inserted, "updated": result.Updated, "removed": result.Removed} {
		if earlier, _ := t.Detail[name].(int64); rows > 0 {
			t.Detail[name] = earlier + rows
		}
	}
	r.setPostponed(t.step, result.Postponed > 0)
	t.unfinished = result.Postponed > 0 || r.chunk != nil && !r.chunk.last
	if len(table.plan.Key) > 0 {
		t.Detail["key"] = table.plan.Key
	}
	if state := table.state; table.plan.Delta != nil && r.chunk == nil && !t.unfinished {
		if t.Detail["watermark"] = state.Watermark; state.HeldValue != "" {
			t.Detail["held_by"] = state.HeldBy
			r.notice(t.Step, "the watermark stays behind, as a transaction is still open at the source: %s", strings.Join(state.HeldBy[:min(3, len(state.HeldBy))], ", "))
		}
	}
}

// hidden lists the tables that a step reads and whose removals are postponed.
func (r *run) hidden(step *project.Step) []sqltext.Name {
	var tables []sqltext.Name
	for _, s := range r.postponedSteps() {
		if slices.Contains(r.graph.Reads[step], s) {
			tables = append(tables, s.Table)
		}
	}
	return tables
}
