package loader

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"nightload/internal/etl"
	"nightload/internal/pg"
	"nightload/internal/project"
)

// hostChecks gives each check to the last step that it reads, which then waits
// for the others. It returns the steps that run by themselves.
func (r *run) hostChecks(steps []*project.Step, needs map[*project.Step][]*project.Step) []*project.Step {
	r.checks = map[*project.Step][]*project.Step{}
	var guards []func()
	alone := slices.DeleteFunc(slices.Clone(steps), func(check *project.Step) bool {
		if check.Layer != project.Checks || r.report != nil {
			return check.Layer == project.Checks
		}
		var host *project.Step
		for _, s := range steps {
			if s.Layer != project.Checks && slices.Contains(needs[check], s) {
				host = s
			}
		}
		if host == nil || check.Severity == project.Warn && len(needs[check]) > 1 { // a warning must not tie one step's fate to another's
			return false
		}
		r.checks[host] = append(r.checks[host], check)
		for _, need := range needs[check] {
			if need != host && need.Layer != project.Checks {
				needs[host] = append(needs[host], need)
			}
		}
		for _, s := range steps { // what comes @after the check comes after its host
			if i := slices.Index(needs[s], check); i >= 0 {
				needs[s][i] = host
			}
		}
		guards = append(guards, func() { awaitHost(steps, needs, check, host) })
		return true
	})
	for _, guard := range guards {
		guard()
	}
	return alone
}

// awaitHost holds back what follows the other tables that a check reads, which commit before the check can run.
func awaitHost(steps []*project.Step, needs map[*project.Step][]*project.Step, check, host *project.Step) {
	before := map[*project.Step]bool{}
	for queue := []*project.Step{host}; len(queue) > 0; queue = queue[1:] {
		if !before[queue[0]] {
			before[queue[0]], queue = true, append(queue, needs[queue[0]]...)
		}
	}
	for _, s := range steps {
		if !before[s] && (s.Layer == project.Marts || s.Layer == project.Exports) && slices.ContainsFunc(needs[s], func(need *project.Step) bool { return slices.Contains(needs[check], need) }) {
			needs[s] = append(needs[s], host)
		}
	}
}

// runChecks runs a step's checks in its open transaction.
func (r *run) runChecks(ctx context.Context, c *pg.Conn, host *project.Step) error {
	var failed []string
	for _, check := range r.checks[host] {
		t, start := r.task(check.Name, check), time.Now()
		limited, cancel := withTimeout(ctx, check)
		err := r.check(limited, c, t)
		if err != nil && limited.Err() != nil {
			err = context.Cause(limited)
		}
		if cancel(); ctx.Err() != nil || pg.Transient(err) {
			return err
		}
		if t.Status, t.Error = etl.OK, ""; err != nil {
			t.Status, t.Error, failed = etl.Failed, err.Error(), append(failed, check.Name)
		} else if r.chunk != nil && !r.chunk.last {
			t.Status = etl.Running
		}
		t.Seconds += time.Since(start).Seconds()
		r.record(ctx, t)
	}
	if len(failed) > 0 {
		return fmt.Errorf("%s failed, so %s was left as it was", strings.Join(failed, " and "), host.Name)
	}
	return nil
}

func (r *run) check(ctx context.Context, c *pg.Conn, t *task) error {
	rows, sample, err := r.Warehouse.Check(ctx, c, t.step, r.params, r.hidden(t.step))
	if t.Read = rows; err != nil || rows == 0 {
		return err
	}
	t.Detail["sample"] = sample
	found := fmt.Sprintf("the check found %d rows, such as:\n  %s", rows, strings.Join(sample, "\n  "))
	if rows == 1 {
		found = "the check found this row:\n  " + sample[0]
	}
	if t.step.Severity != project.Warn {
		return t.step.Errorf("%s", found)
	}
	t.Detail["note"] = "warning"
	r.notice(t.Step, "warning: %s", found)
	return nil
}

// checkUnchanged runs the checks of a step that had nothing to write.
func (r *run) checkUnchanged(ctx context.Context, c *pg.Conn, host *project.Step) error {
	if len(r.checks[host]) == 0 {
		return nil
	}
	if err := c.Begin(ctx); err != nil {
		return err
	}
	return r.runChecks(ctx, c, host)
}

func (r *run) runCheckAlone(ctx context.Context, t *task) error {
	return r.Warehouse.Pool.Do(ctx, func(c *pg.Conn) error {
		if err := c.Begin(ctx); err != nil {
			return err
		}
		return r.check(ctx, c, t)
	})
}

// skipChecks logs the checks that a step did not get to.
func (r *run) skipChecks(ctx context.Context, host, cause *project.Step) {
	for _, check := range r.checks[host] {
		if status := r.task(check.Name, check).Status; status == "" || status == etl.Running {
			r.skip(ctx, check, cause)
		}
	}
}
