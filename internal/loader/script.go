package loader

import (
	"context"
	"strconv"
	"time"

	"nightload/internal/etl"
	"nightload/internal/project"
	"nightload/internal/warehouse"
)

// runScript runs a mart that is not one SELECT. What it does cannot be known, so it is never skipped.
func (r *run) runScript(ctx context.Context, t *task) error {
	if r.report != nil {
		t.skip("a script has no result to compare")
		return nil
	}
	c, err := r.Warehouse.Pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer c.Discard() // with whatever the script set or left in its session
	state := &etl.State{Project: r.log.Project, Step: t.Step, Params: project.Params{}, Source: "run " + strconv.FormatInt(r.log.ID, 10)}
	earlier, err := etl.States(ctx, c, state.Project, state.Step)
	if err != nil || len(earlier) > 0 && earlier[0].Source == state.Source {
		return err // it did commit, though the connection was lost before it could say so
	}
	if err := r.beginHolding(ctx, c, t); err != nil {
		return err
	}
	r.scriptRan.Store(true)
	deleted, written, err := warehouse.RunScript(ctx, c, t.step, r.params)
	if err == nil {
		err = c.Exec(ctx, "RESET ROLE; RESET search_path")
	}
	if state.LoadedAt = time.Now(); err == nil {
		err = r.commit(ctx, c, t.step, []*etl.State{state})
	}
	if err == nil {
		t.Deleted, t.Written = deleted, written
	}
	return err
}
