package loader

import (
	"context"
	"slices"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/warehouse"
)

// need is what a reader wants of a staging table.
type need struct {
	window     source.Window
	completeBy []string
	exact      bool   // an earlier start would not do
	why        string // for a whole read
	notable    bool   // the user should hear why
	doubt      error  // see warehouse.Load
}

func (n need) request(shape *source.Shape) source.Request {
	req := source.Request{Shape: shape, Window: n.window}
	if !n.window.Whole() {
		req.CompleteBy = n.completeBy
	}
	return req
}

// metBy reports whether an extract holds what is needed, and no part of a group that is not.
func (n need) metBy(e *warehouse.Extract) bool {
	have, want := e.Window, n.window
	switch {
	case have.Whole() || want.Whole():
		return have.Whole() && (want.Whole() || !n.exact)
	case want.Files != nil: // another reader's older file would undo this one's newer rows
		return slices.Equal(have.Files, want.Files)
	case n.completeBy != nil && !slices.Equal(n.completeBy, e.CompleteBy):
		return false
	case n.exact:
		return have.From.Cmp(want.From) == 0
	}
	return have.From.Cmp(want.From) <= 0
}

// readersNeed is the widest need among the dwh steps that read a delta: the selected ones, if there are any.
func (r *run) readersNeed(ctx context.Context, c *pg.Conn, shape *source.Shape) (need, error) {
	if !shape.Step.IsDelta() {
		return need{why: "there is no @cursor"}, nil
	}
	if slices.ContainsFunc(r.steps, func(s *project.Step) bool {
		return s.Layer != project.Checks && slices.Contains(r.graph.Reads[s], shape.Step) && r.graph.Delta(s) != shape.Step
	}) {
		return need{why: "a step needs all of the files"}, nil
	}
	reads := func(s *project.Step) bool { return s.Layer == project.DWH && r.graph.Delta(s) == shape.Step }
	readers := r.steps
	if !slices.ContainsFunc(readers, reads) {
		readers = r.graph.Order
	}
	widest := need{why: "no dwh file reads it"}
	first := true
	for _, reader := range readers {
		if !reads(reader) {
			continue
		}
		t, err := r.target(ctx, c, reader)
		if err == nil {
			// A file that cannot be planned fails in its own step, or can be by then.
			t.plan, _ = r.plan(ctx, c, reader)
		}
		var n need
		if err == nil {
			n, err = t.need(ctx, c, shape, nil)
		}
		if err != nil {
			return n, err
		}
		if n.completeBy == nil {
			n.completeBy = widest.completeBy
		}
		if first || !widest.window.Whole() && (n.window.Whole() || len(n.window.Files) > len(widest.window.Files) || n.window.From != nil && n.window.From.Cmp(widest.window.From) < 0) {
			widest = n
		}
		widest.completeBy, first = n.completeBy, false
	}
	return widest, nil
}

// need decides what the step reads of its delta. versions are its inputs', if they are known yet.
func (t *target) need(ctx context.Context, c *pg.Conn, shape *source.Shape, versions map[string]string) (need, error) {
	if t.r.chunk != nil {
		return t.r.chunk.need(t, shape)
	}
	n, err := t.deltaNeed(ctx, c, shape)
	if err != nil {
		return n, err
	}
	if why, notable := t.whyWhole(shape, versions); why != "" {
		return need{why: why, notable: notable}, nil
	}
	if t.state.HasRows && !n.window.Whole() {
		if filled, err := warehouse.HasRows(ctx, c, t.step.Table); err != nil || !filled {
			return need{why: "the table was emptied", notable: true}, err
		}
	}
	return n, nil
}

// whyWhole gives a reason why nothing that the table remembers of its source can be relied on.
func (t *target) whyWhole(shape *source.Shape, versions map[string]string) (why string, notable bool) {
	r, state := t.r, t.state
	switch changed := t.changedInput(versions); {
	case r.Full, r.report != nil, slices.Contains(r.repair, t.step.Name):
		return "asked for", false
	case !t.loaded:
		return "first load", false
	case differs(state.TableLife, t.version.Life):
		return "the table was emptied or recreated", true
	case differs(state.Source, identity(shape)):
		return "the source database, table or cursor is another one", true
	case shape.FullRead != "":
		return shape.FullRead, true
	case differs(state.Inputs[sourceRevision], shape.Revision) && !t.edited(): // an edit changes which objects count
		return "a table, view, function or type was changed at the source", true
	case t.edited() && t.step.OnEdit != project.Keep:
		return "the SQL was edited, or a column's type changed", true
	case changed != "" && t.step.Lookups != project.AsLoaded:
		return changed, true
	case changed != "" && state.Unmatched:
		return changed + ", and some rows had found no match", true
	case state.Watermark == "":
		return noWatermark, false
	}
	return "", false
}

// sourceRevision is the key under which a state's inputs keep the delta's Shape.Revision.
const sourceRevision = "source revision"

const (
	noWatermark  = "there is no watermark"
	repeatedKeys = "keys repeat in the source, so they do not show which rows are gone"
)

// deltaNeed is what has changed by the table's ledger of files, or else by its watermark.
func (t *target) deltaNeed(ctx context.Context, c *pg.Conn, shape *source.Shape) (n need, err error) {
	if shape.Step.Kind == project.Files {
		if t.ledger, err = t.readLedger(ctx, c, shape); err != nil {
			return n, err
		}
		return t.ledger.need(t), nil
	}
	mark, findsDeletes := t.watermark(shape), t.step.Deletes != project.Keep
	switch {
	case t.plan != nil && t.plan.NeedsWhole != "":
		return need{why: t.plan.NeedsWhole, notable: true}, nil
	case t.plan != nil && findsDeletes && !t.plan.KeysShowDeletes:
		return need{why: "not every row comes from " + shape.Step.Name + ", so its keys do not show which are gone", notable: true}, nil
	case findsDeletes && t.state.RepeatedKeys:
		return need{why: repeatedKeys}, nil
	case mark == nil:
		return need{why: noWatermark}, nil
	}
	n = t.window(source.Window{By: shape.Cursor, From: shape.Since(mark)})
	n.exact = t.step.OnEdit == project.Keep && (t.edited() || t.state.KeptEdit)
	return n, nil
}

// window is the need for the rows in a window, and the rest of their groups.
func (t *target) window(w source.Window) need {
	if t.plan == nil {
		return need{window: w}
	}
	return need{window: w, completeBy: t.plan.CompleteBy}
}
