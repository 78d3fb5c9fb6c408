package loader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nightload/internal/project"
)

var errDrained = errors.New("stopped before all steps had started")

// pass is the bookkeeping of one execution of some steps.
type pass struct {
	waiting []*project.Step // not started, in order
	running []*project.Step
	needs   map[*project.Step][]*project.Step
	// blocked maps a step that did not succeed to the failed step that is the cause.
	blocked map[*project.Step]*project.Step
	failed  []string
}

// execute runs steps in parallel where they are independent. A failure stops only what depends on it.
func (r *run) execute(ctx context.Context, steps []*project.Step) error {
	p := &pass{needs: map[*project.Step][]*project.Step{}, blocked: map[*project.Step]*project.Step{}}
	for _, s := range steps {
		p.needs[s] = slices.DeleteFunc(slices.Clone(r.graph.Needs[s]), func(need *project.Step) bool { return !slices.Contains(steps, need) })
	}
	p.waiting = r.hostChecks(steps, p.needs)

	type outcome struct {
		step *project.Step
		err  error
	}
	done := make(chan outcome)
	for {
		for s := r.next(ctx, p); s != nil; s = r.next(ctx, p) {
			p.running = append(p.running, s)
			go func() { done <- outcome{s, r.runStep(ctx, s)} }()
		}
		if len(p.running) == 0 {
			break
		}
		o := <-done
		p.running = slices.DeleteFunc(p.running, func(s *project.Step) bool { return s == o.step })
		if o.err != nil {
			p.failed = append(p.failed, o.step.Name)
			if r.report == nil || o.step.Layer == project.Staging { // verify goes on past a table that differs
				p.blocked[o.step] = o.step
			}
			r.setPostponed(o.step, false)
			r.skipChecks(ctx, o.step, o.step)
		}
		r.releaseSources(slices.Concat(p.waiting, p.running, r.postponedSteps()))
	}

	switch {
	case ctx.Err() != nil && len(p.waiting)+len(p.failed)+len(r.postponedSteps()) > 0:
		return fmt.Errorf("interrupted: %w", context.Cause(ctx))
	case len(p.failed) > 0:
		return Reported{fmt.Errorf("failed: %s", strings.Join(p.failed, ", "))}
	case len(p.waiting)+len(r.postponedSteps()) > 0:
		return errDrained
	}
	return nil
}

// next takes a step that can start now, or returns nil.
func (r *run) next(ctx context.Context, p *pass) *project.Step {
	select {
	case <-r.Drain:
		return nil
	default:
	}
	if ctx.Err() != nil || len(p.running) >= r.Project.Config.Workers {
		return nil
	}
	postponed := r.postponedSteps()
	unfinished := map[*project.Step]bool{}
	for _, s := range slices.Concat(p.waiting, p.running) {
		unfinished[s] = true
	}
	for i := 0; i < len(p.waiting); i++ {
		s := p.waiting[i]
		// Only dwh steps may go on from a table whose removals are postponed: they are what it waits for.
		if slices.ContainsFunc(p.needs[s], func(need *project.Step) bool {
			return unfinished[need] || s.Layer != project.DWH && slices.Contains(postponed, need)
		}) || r.sourceIsFull(s, p.running) {
			continue
		}
		p.waiting = slices.Delete(p.waiting, i, i+1)
		n := slices.IndexFunc(p.needs[s], func(need *project.Step) bool { return p.blocked[need] != nil })
		if n < 0 {
			return s
		}
		p.blocked[s], unfinished[s], i = p.blocked[p.needs[s][n]], false, -1
		r.skip(ctx, s, p.blocked[s])
		r.skipChecks(ctx, s, p.blocked[s])
	}
	if len(p.running) == 0 && len(postponed) > 0 { // the second pass, children first
		return postponed[len(postponed)-1]
	}
	return nil
}

func (r *run) sourceIsFull(s *project.Step, running []*project.Step) bool {
	if s.Layer != project.Staging {
		return false
	}
	free := r.Project.Config.Sources[s.Source].Parallel
	for _, other := range running {
		if other.Source == s.Source {
			free--
		}
	}
	return free <= 0
}

func (r *run) runStep(ctx context.Context, s *project.Step) error {
	t := r.task(s.Name, s)
	return r.perform(ctx, t, func(ctx context.Context) error {
		switch {
		case s.Layer == project.Staging:
			return r.runStaging(ctx, t)
		case s.Layer == project.Checks:
			return r.runCheckAlone(ctx, t)
		case s.Layer == project.Exports:
			return r.runExport(ctx, t)
		case s.Script:
			return r.runScript(ctx, t)
		}
		return r.runTable(ctx, t)
	})
}

func (r *run) skip(ctx context.Context, s, cause *project.Step) {
	t := r.task(s.Name, s)
	t.skip(cause.Name + " failed")
	t.Detail["blocked_by"] = cause.Name
	r.record(ctx, t)
}

func (r *run) postponedSteps() []*project.Step {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.postponed)
}

func (r *run) setPostponed(s *project.Step, postponed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.postponed = slices.DeleteFunc(r.postponed, func(o *project.Step) bool { return o == s }); postponed {
		r.postponed = append(r.postponed, s)
	}
}
