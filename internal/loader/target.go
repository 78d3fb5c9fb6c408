package loader

import (
	"context"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"time"

	"nightload/internal/etl"
	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/warehouse"
)

// target is a dwh table or mart, and what is known of its earlier loads.
type target struct {
	r       *run
	step    *project.Step
	plan    *warehouse.Plan // nil if the file could not be planned
	version warehouse.Version
	// state is for this run's parameter values. Its empty fields are not known.
	state  etl.State
	loaded bool
	others []etl.State // for other values
	ledger *ledger     // of a delta of files, once its need is known
}

func (r *run) target(ctx context.Context, c *pg.Conn, step *project.Step) (*target, error) {
	t := &target{r: r, step: step}
	t.state = etl.State{Project: r.Project.Config.Name, Step: step.Name, Params: project.Params{}}
	if step.Layer == project.DWH {
		for _, s := range append(r.graph.Staged(step), step) {
			maps.Copy(t.state.Params, r.params.Only(s.Params))
		}
	}
	states, err := etl.States(ctx, c, t.state.Project, step.Name)
	if err != nil {
		return nil, err
	}
	for _, s := range states {
		if maps.Equal(s.Params, t.state.Params) {
			t.state, t.loaded = s, true
		} else {
			t.others = append(t.others, s)
		}
	}
	t.version, err = t.readVersion(ctx, c, !r.readOnly())
	return t, err
}

func (t *target) readVersion(ctx context.Context, c *pg.Conn, install bool) (warehouse.Version, error) {
	if delta := t.r.graph.Delta(t.step); delta != nil && delta.Kind != project.Files {
		return warehouse.DeltaTableVersion(ctx, c, t.step.Table, install)
	}
	return warehouse.TableVersion(ctx, c, t.step.Table, install)
}

// plan plans a step. The plan of a file that reads nothing but its delta is kept for the run, or a backfill's chunk.
func (r *run) plan(ctx context.Context, c *pg.Conn, step *project.Step) (*warehouse.Plan, error) {
	r.mu.Lock()
	plan := r.plans[step]
	r.mu.Unlock()
	if plan != nil && !r.scriptRan.Load() {
		return plan, nil
	}
	inputs, err := r.inputsOf(ctx, c, step)
	if err != nil {
		return nil, err
	}
	var shapes []*source.Shape
	for _, staged := range r.graph.Staged(step) {
		shape, err := r.shapeOf(ctx, c, staged)
		if err != nil {
			return nil, err
		}
		shapes = append(shapes, shape)
	}
	if plan, err = warehouse.NewPlan(ctx, c, step, r.params, inputs, shapes, r.graph.Delta(step)); err != nil {
		return nil, err
	}
	if plan.Delta != nil && len(inputs.Tables) == 1 {
		r.mu.Lock()
		r.plans[step] = plan
		r.mu.Unlock()
	}
	return plan, nil
}

func (r *run) inputsOf(ctx context.Context, c *pg.Conn, step *project.Step) (*warehouse.Inputs, error) {
	if !r.scriptRan.Load() {
		return r.inputs[step], nil
	}
	inputs, err := warehouse.Resolve(ctx, c, []*project.Step{step}) // a script may have replaced a view or function
	return inputs[step], err
}

func differs(stored, now string) bool { return stored != "" && stored != now }

func (t *target) edited() bool {
	return t.plan != nil && differs(t.state.Definition, t.plan.Definition)
}

// changedInput names an input that is not as it was at the last load.
func (t *target) changedInput(versions map[string]string) string {
	if hidden := t.r.hidden(t.step); len(hidden) > 0 {
		return hidden[0].String() + " changed"
	}
	for _, name := range slices.Sorted(maps.Keys(versions)) {
		if stored, known := t.state.Inputs[name]; stored != versions[name] && (known || t.state.Definition != "" && !t.edited()) {
			return name + " changed"
		}
	}
	if t.plan != nil && t.plan.Unstable() != "" {
		return "it uses " + t.plan.Unstable() + ", which may have changed"
	}
	return ""
}

// outdated says why a table without a delta must be evaluated, or nothing if it is certainly up to date.
func (t *target) outdated(versions map[string]string) string {
	switch {
	case t.r.Force, slices.Contains(t.r.repair, t.step.Name), t.r.Full && t.step.Layer == project.DWH:
		return "asked for"
	case t.state.Definition == "":
		return "first load"
	case t.edited():
		return "the file changed"
	case t.state.TableVersion != t.version.Writes:
		return "the table was written since"
	}
	return t.changedInput(versions)
}

// watermark is the stored watermark, or nil if there is none for this source and cursor.
func (t *target) watermark(shape *source.Shape) *big.Rat {
	return parseMark(shape, t.state.Watermark, t.state)
}

func parseMark(shape *source.Shape, text string, state etl.State) *big.Rat {
	if text == "" || shape.Step.Kind == project.Files || differs(state.Source, identity(shape)) {
		return nil
	}
	mark, err := shape.Cursor.Parse(text, time.UTC)
	if err != nil {
		return nil
	}
	return mark
}

func identity(shape *source.Shape) string {
	if shape.Step.Kind == project.Files {
		return shape.Identity + " " + shape.Step.Name
	}
	return fmt.Sprintf("%s %s %s %d", shape.Identity, shape.Step.Name, shape.Cursor.Column, shape.Cursor.Kind)
}

// touchedKeys is what a mart with @changes must recompute; nil is all of it.
func (t *target) touchedKeys(ctx context.Context, c *pg.Conn, versions map[string]string, detail warehouse.Detail) (*warehouse.Touched, error) {
	touched, whyNot, err := t.plan.TakeTouched(ctx, c, t.state.Inputs, versions)
	if err != nil {
		return nil, err
	}
	if other := t.outdated(nil); other != "" { // something besides its inputs
		touched, whyNot = nil, "whole: "+other
	}
	if detail["refresh"] = whyNot; touched == nil {
		return nil, t.plan.IndexKey(ctx, c)
	}
	detail["refresh"] = fmt.Sprint(touched.Count(), " keys")
	return touched, nil
}
