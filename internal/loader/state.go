package loader

import (
	"context"
	"math/big"
	"time"

	"nightload/internal/etl"
	"nightload/internal/pg"
	"nightload/internal/warehouse"
)

// rewound reports whether the source's cursor is now behind where the read began, as after a restore or a restarted sequence.
func rewound(n need, e *warehouse.Extract) bool {
	return n.window.From != nil && n.window.To == nil && (e.Ceiling == nil || e.Ceiling.Cmp(n.window.From) < 0)
}

// advance moves a state's watermark past an extract, as far as is safe. While
// transactions that began before the extract are open, the new value is held
// back; it becomes the watermark after the first read that follows their end.
func advance(state *etl.State, e *warehouse.Extract) {
	shape := e.Shape
	mark, held := parseMark(shape, state.Watermark, *state), parseMark(shape, state.HeldValue, *state)
	if e.Window.Whole() && (len(e.Open) == 0 || mark != nil && (e.Ceiling == nil || e.Ceiling.Cmp(mark) < 0)) {
		mark, held = nil, nil
	}
	raise := func(to *big.Rat) {
		if to != nil && (mark == nil || to.Cmp(mark) > 0) {
			mark = to
		}
	}
	if held != nil && (len(e.Open) == 0 || e.Ended != nil && e.Ended(state.HeldBy)) {
		raise(held)
		held = nil
	}
	if len(e.Open) == 0 {
		raise(e.Greatest)
	} else if held == nil {
		held, state.HeldBy = e.Greatest, e.Open
	}
	state.Staging, state.Source = shape.Step.Name, identity(shape)
	if state.Watermark = ""; mark != nil {
		state.Watermark = shape.Cursor.Format(mark)
	}
	if held == nil {
		state.HeldValue, state.HeldBy = "", nil
	} else {
		state.HeldValue = shape.Cursor.Format(held)
	}
}

// statesAfter are the states to commit with a write.
func (t *target) statesAfter(ctx context.Context, c *pg.Conn, result warehouse.Result, delta *warehouse.Extract, versions map[string]string) ([]*etl.State, error) {
	states, err := t.settleOthers(ctx, c, result)
	if err != nil {
		return nil, err
	}
	s := &t.state
	if t.r.chunk != nil && delta != nil || result.Postponed > 0 {
		// The table is not complete up to any point, so the state only notes that these values load it.
		if result.WasEmpty && s.HasRows {
			s.TableLife = emptied
		} else if t.loaded {
			return states, nil
		}
		return append(states, s), nil
	}
	if result.Changed() {
		now, err := t.readVersion(ctx, c, false)
		if err != nil {
			return nil, err
		}
		t.version.Writes = now.Writes // its life stays as seen before the read, so a truncation since then is caught next time
	}
	partial := delta != nil && !delta.Window.Whole()
	switch {
	case t.ledger != nil:
		if err := t.ledger.save(ctx, c, t, delta); err != nil {
			return nil, err
		}
	case delta != nil:
		advance(s, delta)
	default:
		s.Forget()
		s.Staging, s.Source = "", ""
	}
	s.KeptEdit = partial && (s.KeptEdit || t.edited())
	s.Unmatched = result.Unmatched || partial && s.Unmatched
	s.RepeatedKeys, s.HasRows, s.LoadedAt = result.RepeatedKeys, result.HasRows, time.Now()
	s.Definition, s.Inputs, s.TableLife, s.TableVersion = t.plan.Definition, versions, t.version.Life, t.version.Writes
	if delta != nil && delta.Shape.Revision != "" {
		s.Inputs[sourceRevision] = delta.Shape.Revision
	}
	return append(states, s), nil
}
