package loader

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"nightload/internal/etl"
	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
)

// Watermark is how far a dwh step has read its staging step.
type Watermark struct {
	Step     string         `json:"step"`
	Staging  string         `json:"staging"`
	Cursor   string         `json:"cursor"`
	Params   project.Params `json:"params"`
	Value    string         `json:"watermark"`
	HeldBy   []string       `json:"held_by,omitempty"`
	LoadedAt *time.Time     `json:"loaded_at"`
}

// deltaReaders are the selected dwh steps that have a watermark. A staging step stands for its readers.
func deltaReaders(p *project.Project, patterns []string) (*project.Graph, []*project.Step, error) {
	graph, err := p.Graph(project.Links{})
	if err != nil {
		return nil, nil, err
	}
	chosen, err := graph.Select(patterns)
	if err != nil {
		return nil, nil, err
	}
	onlyStaging := !slices.ContainsFunc(chosen, func(s *project.Step) bool { return s.Layer == project.DWH })
	readers := slices.DeleteFunc(slices.Clone(graph.Order), func(s *project.Step) bool {
		delta := graph.Delta(s)
		return s.Layer != project.DWH || delta == nil || !slices.Contains(chosen, s) && (!onlyStaging || !slices.Contains(chosen, delta))
	})
	if len(readers) == 0 && len(patterns) > 0 {
		err = project.Invalid(fmt.Errorf("%s has no watermark: only a dwh step that reads a staging step with a @cursor has one", patterns[0]))
	}
	return graph, readers, err
}

// States lists the project's states; there are none before its first run.
func (l *Loader) States(ctx context.Context) (states []etl.State, err error) {
	err = l.Warehouse.Pool.Do(ctx, func(c *pg.Conn) error {
		if version, err := etl.Version(ctx, c); err != nil || version == 0 {
			return err
		}
		states, err = etl.States(ctx, c, l.Project.Config.Name, "")
		return err
	})
	return states, err
}

// Watermarks lists the watermarks of the selected steps.
func (l *Loader) Watermarks(ctx context.Context, patterns []string) ([]Watermark, error) {
	graph, readers, err := deltaReaders(l.Project, patterns)
	if err != nil {
		return nil, err
	}
	states, err := l.States(ctx)
	marks := []Watermark{}
	for _, s := range readers {
		mark := Watermark{Step: s.Name, Staging: graph.Delta(s).Name, Cursor: cmp.Or(graph.Delta(s).Cursor, source.FileColumn)}
		count := len(marks)
		for _, state := range states {
			if state.Step == s.Name {
				if mark.Params, mark.Value, mark.HeldBy, mark.LoadedAt = state.Params, state.Watermark, state.HeldBy, nil; !state.LoadedAt.IsZero() {
					mark.LoadedAt = &state.LoadedAt
				}
				marks = append(marks, mark)
			}
		}
		if len(marks) == count {
			marks = append(marks, mark)
		}
	}
	return marks, err
}

// ResetWatermarks makes the selected steps read from the beginning: for all
// parameter values, or only for those given.
func (l *Loader) ResetWatermarks(ctx context.Context, req *Request) error {
	return l.editWatermarks(ctx, req, func(_ *run, t *target, c *pg.Conn) error {
		states := t.others
		if t.loaded {
			states = append(states, t.state)
		}
		for _, state := range states {
			matches := true
			for name, value := range req.params {
				if stored, used := state.Params[name]; used && req.Params[name] != "" && stored != value {
					matches = false
				}
			}
			if state.Forget(); matches {
				if err := state.Save(ctx, c); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// SetWatermarks moves the selected steps' watermarks to a value. zone applies to a time without one.
func (l *Loader) SetWatermarks(ctx context.Context, req *Request, text string, zone *time.Location) error {
	return l.editWatermarks(ctx, req, func(r *run, t *target, c *pg.Conn) error {
		delta := r.graph.Delta(t.step)
		if err := checkParams([]*project.Step{delta, t.step}, r.params); err != nil {
			return err
		}
		if delta.Kind == project.Files {
			return project.Invalid(fmt.Errorf("%s keeps a ledger of files, which can only be reset", t.step.Name))
		}
		shape, err := r.describe(ctx, c, delta)
		if err != nil {
			return err
		}
		value, err := shape.Cursor.Parse(text, zone)
		if err != nil {
			return project.Invalid(err)
		}
		limit := time.Now()
		if shape.Cursor.Kind != source.Instant {
			limit = limit.Add(14 * time.Hour) // its zone is not known
		}
		if shape.Cursor.IsTime() && source.Time(value).After(limit) {
			return project.Invalid(fmt.Errorf("%s is in the future, so rows that are yet to be written would be skipped", text))
		}
		s := &t.state
		s.Forget()
		s.Staging, s.Source, s.Watermark = delta.Name, identity(shape), shape.Cursor.Format(value)
		return s.Save(ctx, c)
	})
}

// editWatermarks calls edit for each selected step that has a watermark, in one transaction under the lock.
func (l *Loader) editWatermarks(ctx context.Context, req *Request, edit func(*run, *target, *pg.Conn) error) error {
	graph, readers, err := deltaReaders(l.Project, req.Select)
	if err != nil {
		return err
	}
	editing := *req
	editing.Kind = "watermark"
	_, err = l.start(ctx, &editing, etl.LockOptions{Wait: req.Wait}, func(r *run) error {
		r.graph = graph
		return l.Warehouse.Pool.Do(ctx, func(c *pg.Conn) error {
			if err := c.Begin(ctx); err != nil {
				return err
			}
			for _, step := range readers {
				t, err := r.target(ctx, c, step)
				if err == nil {
					err = edit(r, t, c)
				}
				if err != nil {
					return err
				}
			}
			return r.log.Commit(ctx, c)
		})
	})
	return err
}
