package serve

import (
	"context"
	"slices"

	"github.com/sirupsen/logrus"

	"nightload/internal/alert"
	"nightload/internal/etl"
	"nightload/internal/human"
	"nightload/internal/loader"
	"nightload/internal/pg"
)

// watch announces the jobs that are overdue, once for each due time.
func (s *Server) watch(ctx context.Context) {
	p, _ := s.reload()
	l, err := loader.Open(ctx, p)
	var jobs []loader.JobStatus
	if err == nil {
		defer l.Close()
		jobs, err = s.statuses(ctx, l)
	}
	for name, job := range p.Config.Jobs {
		if !job.Scheduled() || ctx.Err() != nil {
			continue
		}
		s.mu.Lock()
		now, due := s.Clock.Now(), job.Next(s.doneTo[name])
		overdue := now.After(due.Add(job.Grace(due))) && (err != nil || slices.ContainsFunc(jobs, func(j loader.JobStatus) bool { return j.Name == name && j.Overdue }))
		send := overdue && !s.alerted[name].Equal(due)
		if send {
			s.alerted[name] = due
		}
		s.mu.Unlock()
		if overdue && err == nil { // another instance may have been first, or this one while the warehouse was down
			_ = l.Warehouse.Pool.Do(ctx, func(c *pg.Conn) error {
				first, err := etl.ClaimAlert(ctx, c, p.Config.Name, name, alert.Overdue, now, due)
				send = send && (first || err != nil)
				return err
			})
		}
		if send {
			j := &jobRun{project: p, job: job}
			a := j.alert(alert.Overdue, nil, err)
			a.Text += "\nit was due at " + human.Time(due)
			s.say(logrus.ErrorLevel, "%s", a.Text)
			j.deliver(a.Send(ctx, p))
		}
	}
}
