package loader

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"nightload/internal/etl"
	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/warehouse"
)

// stage is a staging table during a run. Its step extracts what its readers are
// expected to need. A reader that finds it needs something else, because a
// lookup has changed or the server has crashed, extracts again.
type stage struct {
	step *project.Step
	// use is held by a reader of a delta, so that no other replaces the rows under it.
	use sync.Mutex
	// passed is set when the step left it to its one reader to read the source.
	passed bool

	shapeMu sync.Mutex
	shape   *source.Shape

	mu      sync.Mutex
	extract *warehouse.Extract
	losses  int
}

// forget drops an extract that its table no longer holds, and reports whether another is worth trying.
func (s *stage) forget(lost *warehouse.Extract) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.extract == lost {
		s.extract = nil
		s.losses++
	}
	return s.losses <= 5
}

// shapeOf describes a staging step, once, and makes its table fit.
func (r *run) shapeOf(ctx context.Context, c *pg.Conn, step *project.Step) (*source.Shape, error) {
	s := r.stages[step]
	s.shapeMu.Lock()
	defer s.shapeMu.Unlock()
	if s.shape != nil {
		return s.shape, nil
	}
	shape, err := r.describe(ctx, c, step)
	if err == nil {
		err = r.Warehouse.ShapeStaging(ctx, c, shape)
	}
	if err != nil {
		return nil, err
	}
	s.shape = shape
	return shape, nil
}

func (r *run) runStaging(ctx context.Context, t *task) error {
	return r.Warehouse.Pool.Do(ctx, func(c *pg.Conn) error {
		t.unfinished = r.chunk != nil && !r.chunk.last
		stop := t.detail().Time("plan")
		shape, err := r.shapeOf(ctx, c, t.step)
		if err != nil {
			return err
		}
		n, err := r.readersNeed(ctx, c, shape)
		if stop(); err != nil {
			return err
		}
		if n.window.Whole() || r.chunk != nil {
			if reader, err := r.streamsTo(ctx, c, t.step); err != nil {
				return err
			} else if reader != nil {
				r.stages[t.step].passed, t.Detail["note"] = true, "the rows go straight into "+reader.Name
				return c.Exec(ctx, "DELETE FROM "+t.step.Table.SQL())
			}
			r.stages[t.step].passed = false
		}
		e, fresh, err := r.ensure(ctx, c, t, t.step, n)
		if err != nil {
			return err
		}
		if fresh {
			t.Read, t.Written = t.Read+e.Rows, t.Written+e.Rows
			t.addNotes(e)
		}
		describeWindow(t.detail(), e, n.why)
		if t.step.Kind == project.Files && len(shape.Files) == 0 {
			t.Detail["note"] = "no file matches " + t.step.Files
		}
		if !fresh {
			return r.checkUnchanged(ctx, c, t.step)
		}
		return nil
	})
}

// addNotes adds what the source counted to a task's detail.
func (t *task) addNotes(e *warehouse.Extract) {
	var notes []string
	for _, name := range slices.Sorted(maps.Keys(e.Notes)) {
		earlier, _ := t.Detail[name].(int64)
		t.Detail[name], notes = earlier+e.Notes[name], append(notes, fmt.Sprint(earlier+e.Notes[name], " ", strings.Replace(name, "_", " ", 3)))
		t.Detail["note"] = strings.Join(notes, ", ")
	}
}

// reader reads a staging step's source, counting the rows as a task's progress.
func (r *run) reader(ctx context.Context, t *task, step *project.Step) (warehouse.Reader, error) {
	src, err := r.source(ctx, step.Source)
	return func(ctx context.Context, req source.Request, w io.Writer) (source.Outcome, error) {
		return src.Extract(ctx, req, source.RowCounter{Writer: w, Add: t.progress})
	}, err
}

// ensure returns an extract that meets a need, reading the source if the table does not hold one.
func (r *run) ensure(ctx context.Context, c *pg.Conn, t *task, step *project.Step, n need) (e *warehouse.Extract, fresh bool, err error) {
	shape, err := r.shapeOf(ctx, c, step)
	if err != nil {
		return nil, false, err
	}
	s := r.stages[step]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.extract != nil && n.metBy(s.extract) {
		return s.extract, false, nil
	}
	read, err := r.reader(ctx, t, step)
	if err != nil {
		return nil, false, err
	}
	detail := t.detail()
	if t.step != step {
		defer detail.Time("read_source")()
		detail = warehouse.Detail{}
	}
	req := n.request(shape)
	if s.extract = nil; !r.Full && r.report == nil {
		if s.extract, err = warehouse.Recall(ctx, c, req); err != nil || s.extract != nil {
			return s.extract, false, err
		}
	}
	defer c.Rollback(ctx)
	if e, err = r.Warehouse.Stage(ctx, c, req, read, detail); err == nil {
		err = r.log.Reject(ctx, c, step.Name, e.Rejects)
	}
	if err == nil {
		err = r.commit(ctx, c, step, nil)
	}
	if err != nil {
		return nil, false, err
	}
	if s.extract = e; t.step != step {
		t.moved.Store(0)
		t.Detail["read_again"] = e.Rows
	}
	return e, true, nil
}

// beginHolding starts a transaction that holds the staging tables which a step reads whole.
func (r *run) beginHolding(ctx context.Context, c *pg.Conn, t *task) error {
	extracts, err := r.wholeExtracts(ctx, c, t)
	if err != nil {
		return err
	}
	if err := c.Begin(ctx); err != nil {
		return err
	}
	return warehouse.Hold(ctx, c, extracts)
}

// wholeExtracts are the staging tables that a step reads besides its delta.
func (r *run) wholeExtracts(ctx context.Context, c *pg.Conn, t *task) ([]*warehouse.Extract, error) {
	var extracts []*warehouse.Extract
	for _, staged := range r.graph.Staged(t.step) {
		if staged != r.graph.Delta(t.step) {
			e, _, err := r.ensure(ctx, c, t, staged, need{})
			if err != nil {
				return nil, err
			}
			extracts = append(extracts, e)
		}
	}
	return extracts, nil
}

func describeWindow(detail warehouse.Detail, e *warehouse.Extract, why string) {
	w := e.Window
	switch {
	case w.Whole() && why == "":
		detail["window"] = "everything"
	case w.Whole():
		detail["window"] = "everything: " + why
	case w.Files != nil:
		detail["window"] = fmt.Sprintf("%d of %d files", len(w.Files), len(e.Shape.Files))
	case w.To == nil:
		detail["window"] = w.By.Column + " >= " + w.By.Format(w.From)
	default:
		detail["window"] = w.By.Column + " from " + w.By.Format(w.From) + " to " + w.By.Format(w.To)
	}
	if len(e.CompleteBy) > 0 {
		detail["completed_by"] = e.CompleteBy
	}
}

// commit runs a step's checks, saves its states and commits, all or nothing.
func (r *run) commit(ctx context.Context, c *pg.Conn, step *project.Step, states []*etl.State) error {
	if err := r.runChecks(ctx, c, step); err != nil {
		return err
	}
	for _, state := range states {
		if err := state.Save(ctx, c); err != nil {
			return err
		}
	}
	return r.log.Commit(ctx, c)
}
