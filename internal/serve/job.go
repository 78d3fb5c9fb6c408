package serve

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"nightload/internal/alert"
	"nightload/internal/etl"
	"nightload/internal/loader"
	"nightload/internal/pg"
	"nightload/internal/project"
)

// repeatAfter is how long a job that keeps failing stays quiet between alerts.
const repeatAfter = time.Hour

// jobRun is one run of a job, with its bookkeeping and alerts.
type jobRun struct {
	project *project.Project // its steps not yet read
	job     *project.Job
	options loader.Options
	now     func() time.Time
	// fault is why the project's config could not be read again; project is then the last good one.
	fault error
	// calledOverdue is set when this instance has said so, perhaps while the warehouse could not record it.
	calledOverdue bool
}

// RunJob runs a job once, as at a due time. p is a project whose steps are not
// yet read; watch is called before the run starts.
func RunJob(ctx context.Context, p *project.Project, job *project.Job, o loader.Options, watch func(*loader.Loader)) (*loader.Summary, error) {
	j := &jobRun{project: p, job: job, options: o, now: time.Now}
	req, invalid := j.validate()
	l, err := loader.Open(ctx, p)
	var lock *etl.Lock
	if err == nil {
		defer l.Close()
		lock, err = l.Lock(ctx, etl.LockOptions{Wait: o.Wait})
	}
	if err != nil {
		if invalid != nil {
			err = invalid
		}
		if !errors.Is(err, etl.ErrBusy) && ctx.Err() == nil {
			j.deliver(j.alert(alert.Failure, nil, err).Send(ctx, p))
		}
		return nil, err
	}
	defer lock.Release()
	watch(l)
	summary, err := j.run(ctx, l, lock, req, invalid)
	lock.Release()
	j.announce(ctx, l, summary, err)
	return summary, err
}

func (j *jobRun) validate() (*loader.Request, error) {
	if j.options.Job = j.job.Name; j.fault != nil {
		return nil, j.fault
	}
	if err := j.project.LoadSteps(); err != nil {
		return nil, err
	}
	return loader.Validate(j.project, j.options)
}

// run loads under the lock. Unless it is interrupted, it then counts for all that was due when it started.
func (j *jobRun) run(ctx context.Context, l *loader.Loader, lock *etl.Lock, req *loader.Request, invalid error) (summary *loader.Summary, err error) {
	started, name := j.now(), j.project.Config.Name
	if err := l.Warehouse.Pool.Do(ctx, func(c *pg.Conn) error { return etl.EnrolJob(ctx, c, name, j.job, started) }); err != nil {
		return nil, err
	}
	if j.options.Lock = lock; invalid != nil {
		summary, err = l.Fail(ctx, j.options, invalid)
	} else {
		req.Lock = lock
		summary, err = l.Run(ctx, req)
	}
	// With parameters of its own it is not the run that the schedule asks for, unless the job cannot do without.
	_, incomplete := j.project.Params(j.job, nil)
	if summary == nil || summary.Status == etl.Interrupted || len(j.options.Params) > 0 && incomplete == nil {
		return summary, err
	}
	ctx = context.WithoutCancel(ctx)
	return summary, errors.Join(err, l.Warehouse.Pool.Do(ctx, func(c *pg.Conn) error { return etl.FinishJob(ctx, c, name, j.job.Name, started) }))
}

// announce sends what a run's outcome calls for. Nothing here can fail the run.
func (j *jobRun) announce(ctx context.Context, l *loader.Loader, summary *loader.Summary, cause error) {
	if summary != nil && summary.Status == etl.Interrupted {
		return // somebody stopped it, and it is still due
	}
	ctx = context.WithoutCancel(ctx)
	event, state := alert.Recovery, ""
	if cause != nil {
		event, state = alert.Failure, alert.Failure
	}
	send := cause != nil // if the warehouse cannot say
	_ = l.Warehouse.Pool.Do(ctx, func(c *pg.Conn) error {
		claimed, err := etl.ClaimAlert(ctx, c, j.project.Config.Name, j.job.Name, state, j.now(), j.now().Add(-repeatAfter))
		if err == nil {
			send = claimed || j.calledOverdue
		}
		return err
	})
	if send {
		j.deliver(j.alert(event, summary, cause).Send(ctx, j.project))
	}
	if cause == nil {
		j.deliver(alert.Heartbeat(ctx, j.job))
	}
}

func (j *jobRun) deliver(err error) {
	if err != nil {
		loader.NewLogger(j.project).WithField("job", j.job.Name).WithError(err).Error("an alert was not delivered")
		fmt.Fprintln(os.Stderr, "an alert was not delivered:", err)
	}
}

// alert words an event. It takes only the first line of each error: the rest may hold rows of data.
func (j *jobRun) alert(event string, summary *loader.Summary, cause error) alert.Alert {
	a := alert.Alert{Event: event, Project: j.project.Config.Name, Job: j.job.Name}
	a.Text = fmt.Sprintf("nightload %s: job %s %s", a.Project, a.Job, map[string]string{alert.Failure: "failed", alert.Recovery: "has recovered", alert.Overdue: "is overdue"}[event])
	var causes []string
	if summary != nil {
		a.RunID, a.Text = summary.ID, fmt.Sprintf("%s (run %d)", a.Text, summary.ID)
		for _, s := range summary.Steps {
			if s.Error != "" {
				causes = append(causes, s.Step+": "+s.Error)
			}
		}
	}
	if len(causes) == 0 && cause != nil {
		causes = append(causes, unfolded(cause))
	}
	for _, text := range causes[:min(len(causes), 10)] {
		line, _, _ := strings.Cut(text, "\n")
		a.Text += fmt.Sprintf("\n%.300s", strings.ReplaceAll(line, "\x00", ""))
	}
	return a
}
