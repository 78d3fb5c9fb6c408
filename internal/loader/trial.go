package loader

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"nightload/internal/etl"
	"nightload/internal/migrate"
	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/scaffold"
	"nightload/internal/source"
	"nightload/internal/warehouse"
)

// trial runs fn in a transaction that is never committed, in which the warehouse
// is as a run would have it after migrating. faults are those that did not stop it.
func (l *Loader) trial(ctx context.Context, req *Request, fn func(*run, *pg.Conn) error) (faults, err error) {
	r := l.newRun(req)
	r.trying = true
	defer r.closeSources()
	m := l.Migrator(req.migrations)
	entries, err := m.Status(ctx)
	if err != nil {
		return nil, err
	}
	c, err := l.Warehouse.Pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer c.Discard()
	version, err := etl.Version(ctx, c)
	if err == nil {
		err = c.Exec(ctx, "BEGIN; SET LOCAL lock_timeout = '3s'") // it should queue nobody for long
	}
	if err == nil {
		err = etl.InstallWithin(ctx, c, version)
	}
	if err != nil {
		return nil, err
	}
	faults = migrate.CheckHistory(entries)
	if !slices.ContainsFunc(entries, func(e migrate.Entry) bool { return e.State == migrate.Pending }) {
		faults = errors.Join(faults, m.Verify(ctx))
	}
	for _, e := range entries {
		if e.State == migrate.Pending {
			if err := e.File.Try(ctx, c); err != nil {
				return faults, project.Invalid(err)
			}
		}
	}
	if err := r.order(ctx, c); err != nil {
		return faults, err
	}
	if err := r.claim(ctx, c); err != nil {
		return faults, err
	}
	return faults, fn(r, c)
}

// tryEach makes the tables that the steps would, and calls fn for each step. One
// that fails because an earlier step made no table is not reported again.
func (r *run) tryEach(ctx context.Context, c *pg.Conn, steps []*project.Step, fn func(*project.Step) error) error {
	var errs []error
	failed := map[*project.Step]bool{}
	down := map[string]bool{}
	for _, s := range steps {
		if failed[s] = down[s.Source] || slices.ContainsFunc(r.graph.Staged(s), func(staged *project.Step) bool { return failed[staged] }); failed[s] {
			continue
		}
		err := c.Attempt(ctx, true, func() (err error) {
			if s.Layer == project.Staging {
				_, err = r.shapeOf(ctx, c, s)
			} else if s.Script {
				err = warehouse.TryScript(ctx, c, s, r.params)
			} else if s.Layer == project.Marts {
				err = warehouse.ShapeMart(ctx, c, s, r.params)
			}
			return err
		})
		if err == nil {
			err = c.Attempt(ctx, true, func() error { return fn(s) })
		}
		if failed[s] = err != nil; s.Source != "" && pg.Transient(err) {
			down[s.Source] = true
		}
		if pg.Code(err) == pg.UncommittedEnum {
			r.Events.Notice(s.Name, "not tried, as it uses an enum value that a pending migration adds")
			continue
		}
		missing := pg.Code(err) == pg.UndefinedTable || pg.Code(err) == pg.InvalidSchema
		if !missing || !slices.ContainsFunc(r.graph.Reads[s], func(read *project.Step) bool { return failed[read] }) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// CheckFiles finds the faults of a project whose steps are not yet read, and
// leaves it with the steps that can still be tried against the servers.
func CheckFiles(p *project.Project, given project.Params) (*Request, error) {
	errs := []error{p.LoadSteps(), CheckURLs(p)}
	whole := errs[0] == nil
	if graph, err := p.Graph(project.Links{}); err == nil && whole {
		for _, name := range slices.Sorted(maps.Keys(p.Config.Jobs)) {
			_, err := graph.Select(p.Config.Jobs[name].Select)
			if err = errors.Join(err, p.CheckJob(p.Config.Jobs[name])); err != nil {
				errs = append(errs, fmt.Errorf("job %s: %w", name, err))
			}
		}
	}
	req := &Request{Options: Options{OptionalParams: true}, params: p.SampleParams(given)}
	var err error
	req.migrations, err = migrate.ReadFiles(p)
	return req, errors.Join(append(errs, err, p.Prune())...)
}

// Check tries every statement against the servers, changing nothing, and reports all that is wrong.
func (l *Loader) Check(ctx context.Context, req *Request) error {
	faults, err := l.trial(ctx, req, func(r *run, c *pg.Conn) error {
		return r.tryEach(ctx, c, r.steps, func(s *project.Step) error {
			if !s.HasTable() {
				_, _, err := warehouse.Describe(ctx, c, s, r.params)
				return err
			}
			if s.Script || s.Layer == project.Staging {
				return nil
			}
			plan, err := r.plan(ctx, c, s)
			if err != nil {
				return err
			}
			return plan.CheckInsert(ctx, c)
		})
	})
	return errors.Join(faults, err)
}

// Draft works out the migration that the dwh files need.
func (l *Loader) Draft(ctx context.Context, req *Request) (*scaffold.Migration, error) {
	m := &scaffold.Migration{}
	faults, err := l.trial(ctx, req, func(r *run, c *pg.Conn) error {
		needed, _ := r.graph.Select([]string{"+dwh.*"})
		return r.tryEach(ctx, c, needed, func(s *project.Step) error {
			if s.Layer != project.DWH {
				return nil
			}
			var shapes []*source.Shape
			for _, staged := range r.graph.Staged(s) {
				shapes = append(shapes, r.stages[staged].shape)
			}
			w, err := warehouse.Want(ctx, c, s, r.params, shapes)
			if err != nil {
				return err
			}
			if w.Have != nil {
				// Other files may read the new columns. If a view is in the way, the migration will say so.
				sql := m.Alter(s.Table.Name, w.Have, w.Columns, w.Unfilled)
				_ = c.Attempt(ctx, true, func() error { return c.Exec(ctx, sql) })
				return nil
			}
			if w.Key == nil && w.Index == nil && s.Mode != project.Replace {
				l.Events.Notice(s.Name, "no key of the source passes through, so add a primary key to the migration")
			}
			return c.Exec(ctx, m.Create(s.Table.Name, w.Columns, w.Key, w.Index))
		})
	})
	return m, errors.Join(faults, err)
}
