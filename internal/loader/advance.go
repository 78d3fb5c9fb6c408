package loader

import (
	"math/big"

	"nightload/internal/etl"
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
