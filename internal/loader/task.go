package loader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"nightload/internal/etl"
	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/warehouse"
)

// task is a step's entry in the log. A step that runs in several parts, such
// as a backfill's chunks, adds to the same one.
type task struct {
	etl.StepRecord
	step *project.Step // nil for the migrations
	// moved counts the rows of the part under way.
	moved atomic.Int64
	// unfinished is set by a part that another must follow.
	unfinished bool
}

func (t *task) detail() warehouse.Detail { return t.Detail }

func (t *task) progress(rows int64) { t.moved.Add(rows) }

func (t *task) skip(why string) { t.Status, t.Detail["note"] = etl.Skipped, why }

func (r *run) task(name string, step *project.Step) *task {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.tasks, func(t *task) bool { return t.Step == name }); i >= 0 {
		return r.tasks[i]
	}
	t := &task{step: step, StepRecord: etl.StepRecord{RunID: r.log.ID, Step: name, StartedAt: time.Now(), Detail: map[string]any{}}}
	r.tasks = append(r.tasks, t)
	return t
}

// perform runs fn as part of a task: logged, retried, and within the step's time limit.
func (r *run) perform(ctx context.Context, t *task, fn func(context.Context) error) error {
	start, from := time.Now(), ""
	if t.step != nil {
		from = t.step.Source
	}
	limited, cancel := withTimeout(ctx, t.step)
	defer cancel()
	t.Status, t.Error, t.unfinished = etl.Running, "", false
	r.Events.Started(t.Step, &t.moved)
	stop := r.showRunning(ctx, t)
	attempts := 0
	err := r.retry(limited, t.Step, from, func() error {
		if attempts++; attempts > 1 {
			t.Detail["attempts"] = attempts
		}
		t.moved.Store(0)
		return fn(limited)
	})
	stop()
	t.Seconds += time.Since(start).Seconds()
	switch {
	case err != nil && ctx.Err() != nil:
		t.Status, err = etl.Interrupted, context.Cause(ctx)
	case err != nil && limited.Err() != nil:
		t.Status, err = etl.Failed, context.Cause(limited)
	case err != nil:
		t.Status = etl.Failed
	case t.Status == etl.Running && !t.unfinished:
		t.Status = etl.OK
	}
	if err != nil {
		t.Error = err.Error()
	}
	r.record(ctx, t)
	return err
}

func withTimeout(ctx context.Context, step *project.Step) (context.Context, func()) {
	if step == nil || step.Timeout.Duration == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, step.Timeout.Duration, step.Errorf("the step took longer than its @timeout of %s", step.Timeout))
}

// showRunning keeps the task's row in the step log up to date until stop is called.
func (r *run) showRunning(ctx context.Context, t *task) (stop func()) {
	running := t.StepRecord
	running.Detail = nil // the step is writing to it
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		// A step that is over in a moment needs only its final row.
		for pause := 50 * time.Millisecond; ; pause = time.Second {
			select {
			case <-done:
				return
			case <-time.After(pause):
			}
			row := running
			row.Written += t.moved.Load()
			_ = r.log.Log(ctx, row) // the final row reports any lasting failure
		}
	})
	return func() { close(done); wg.Wait() }
}

// record writes a task's row to the step log, the log file and the screen.
func (r *run) record(ctx context.Context, t *task) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if r.log.Log(ctx, t.StepRecord) != nil {
		r.faulted.Store(true)
	}
	r.Events.Finished(t.StepRecord)
	if t.Status == etl.Running {
		return
	}
	entry := r.Log.WithFields(logrus.Fields{"run_id": t.RunID, "step": t.Step, "status": t.Status, "seconds": t.Seconds,
		"rows_read": t.Read, "rows_deleted": t.Deleted, "rows_written": t.Written, "detail": t.Detail})
	if t.Error != "" {
		entry.WithField("error", t.Error).Error("step finished")
	} else {
		entry.Info("step finished")
	}
}

func (r *run) notice(step, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	r.Log.WithFields(logrus.Fields{"run_id": r.log.ID, "step": step}).Warn(text)
	r.Events.Notice(step, text)
}

// retry runs fn again after each passing fault, pausing three times longer each
// time. Once a server has outlasted one step's retries, the other steps try it only once.
func (r *run) retry(ctx context.Context, step, from string, fn func() error) error {
	pause := 500 * time.Millisecond
	for left := r.Project.Config.Retries; ; {
		start := time.Now()
		err := fn()
		if err == nil || ctx.Err() != nil {
			return err
		}
		if pg.Code(err) == pg.LockNotAvailable && r.Warehouse.AwaitExclusive(start) {
			continue // another step of this run had the table
		}
		if lost := warehouse.Lost(err); lost != nil && r.stages[lost.Shape.Step].forget(lost) {
			continue
		}
		r.mu.Lock()
		hopeless := r.givenUp[from]
		r.givenUp[from] = hopeless || left == 0 && pg.Unreachable(err)
		r.mu.Unlock()
		if !pg.Transient(err) || left == 0 || hopeless {
			return err
		}
		r.faulted.Store(true)
		cause, _, _ := strings.Cut(err.Error(), "\n")
		r.notice(step, "%s; trying again in %s", strings.TrimSuffix(cause, ":"), pause)
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
		left, pause = left-1, min(3*pause, time.Minute)
		r.Warehouse.Pool.Reset()
		if err := r.lock.Renew(ctx); errors.Is(err, etl.ErrBusy) {
			return etl.ErrSuperseded
		}
	}
}
