// Package serve runs a project's jobs unattended. gocron is only the alarm
// clock: what is due and what is done is kept in the warehouse, and decided under
// the project's lock, so any number of instances make one run per due time.
package serve

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/jonboulle/clockwork"
	"github.com/sirupsen/logrus"

	"nightload/internal/alert"
	"nightload/internal/etl"
	"nightload/internal/loader"
	"nightload/internal/pg"
	"nightload/internal/project"
)

// pollEvery is how soon an edited config, a dead instance's job or a warehouse that is back gets noticed.
const pollEvery = 5 * time.Second

// Server schedules one project.
type Server struct {
	Config string // the path of config.toml
	Clock  clockwork.Clock
	// Say prints a line for whoever watches the process.
	Say func(string)
	// Polled, if set, is called whenever the server has found nothing more to do.
	Polled func(at time.Time)

	alarms gocron.Scheduler
	wake   chan struct{}

	mu         sync.Mutex
	project    *project.Project // the last whose config could be read, without its steps
	timetables map[string]string
	// doneTo stands in for etl.job while the warehouse is down, and for jobs not yet enrolled.
	doneTo  map[string]time.Time
	alerted map[string]time.Time // the due times announced as overdue
	trouble map[string]string    // the last complaint on each topic, so as not to repeat it
}

// Start reads the config and sets the alarms.
func (s *Server) Start() (*project.Project, error) {
	p, err := project.LoadConfig(s.Config)
	if err == nil {
		err = loader.CheckURLs(p)
	}
	if err != nil {
		return nil, err
	}
	s.wake = make(chan struct{}, 1)
	s.timetables, s.doneTo, s.alerted, s.trouble = map[string]string{}, map[string]time.Time{}, map[string]time.Time{}, map[string]string{}
	if s.alarms, err = gocron.NewScheduler(gocron.WithClock(s.Clock)); err != nil {
		return nil, err
	}
	s.adopt(p)
	return p, nil
}

// Run serves until ctx is done. It then lets the running steps go on for the grace period, and rolls back the rest.
func (s *Server) Run(ctx context.Context) error {
	working, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	defer context.AfterFunc(ctx, func() {
		grace := s.current().Config.Serve.Grace.Duration
		s.say(logrus.InfoLevel, "stopping; running steps have %s to finish", grace)
		time.AfterFunc(grace, func() { abort(errors.New("the service was stopped")) })
	})()
	// The watch goes on while a job runs, so that one that hangs is noticed.
	_, err := s.alarms.NewJob(gocron.DurationJob(pollEvery), gocron.NewTask(func() { s.watch(ctx); s.Wake() }), gocron.WithSingletonMode(gocron.LimitModeReschedule))
	if err != nil {
		return err
	}
	s.watch(ctx)
	s.alarms.Start()
	for ctx.Err() == nil {
		at := s.Clock.Now()
		ran, err := s.work(ctx, working)
		if ctx.Err() == nil {
			s.complain("warehouse", err)
		}
		if ran && err == nil {
			continue
		}
		if s.Polled != nil {
			s.Polled(at)
		}
		select {
		case <-ctx.Done():
		case <-s.wake:
		}
	}
	_ = s.alarms.Shutdown() // it can only time out on an alert being sent
	return nil
}

// Wake has the server look for work now.
func (s *Server) Wake() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Server) current() *project.Project {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := *s.project
	return &p
}

// Reload reads the config again. If it is broken, the last good one is returned with the fault.
func (s *Server) Reload() (*project.Project, error) {
	p, err := project.LoadConfig(s.Config)
	if err == nil {
		err = loader.CheckURLs(p)
	}
	if s.complain("config", err); err == nil {
		s.adopt(p)
	}
	return s.current(), err
}

// dueTimes gives gocron a job's due times. Its own would skip the spring's missing hour and repeat the autumn's.
type dueTimes struct{ job *project.Job }

func (d dueTimes) IsValid(string, *time.Location, time.Time) error { return nil }
func (d dueTimes) Next(last time.Time) time.Time                   { return d.job.Next(last) }

func (s *Server) adopt(p *project.Project) {
	var news []string
	s.mu.Lock()
	s.project = p
	for name, timetable := range s.timetables {
		if job := p.Config.Jobs[name]; job == nil || job.Timetable() != timetable {
			s.alarms.RemoveByTags(name)
			delete(s.timetables, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Config.Jobs)) {
		if job := p.Config.Jobs[name]; s.timetables[name] == "" && job.Scheduled() {
			s.timetables[name], s.doneTo[name] = job.Timetable(), s.Clock.Now()
			// Should this fail, the next poll still finds the job due.
			_, _ = s.alarms.NewJob(gocron.CronJob(job.Schedule, true), gocron.NewTask(s.Wake), gocron.WithTags(name), gocron.WithCronImplementation(dueTimes{job}))
			news = append(news, fmt.Sprintf("job %s is scheduled for %s", name, job.Next(s.Clock.Now()).Format("2006-01-02 15:04:05 MST")))
		}
	}
	s.mu.Unlock()
	for _, line := range news {
		s.say(logrus.InfoLevel, "%s", line)
	}
}

func (s *Server) say(level logrus.Level, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	loader.NewLogger(s.current()).Log(level, text)
	s.Say(text)
}

// complain reports a topic's error when it is new, and its end.
func (s *Server) complain(topic string, err error) {
	text := ""
	if err != nil {
		text = strings.ReplaceAll(err.Error(), ":\n\t", ": ")
	}
	s.mu.Lock()
	before := s.trouble[topic]
	s.trouble[topic] = text
	s.mu.Unlock()
	if text != before && err != nil {
		s.say(logrus.ErrorLevel, "%s", text)
	} else if text != before {
		s.say(logrus.InfoLevel, "the %s is in order again", topic)
	}
}

// statuses enrols the jobs that are new, and reads how all stand.
func (s *Server) statuses(ctx context.Context, l *loader.Loader) (jobs []loader.JobStatus, err error) {
	if err := etl.Install(ctx, l.Warehouse.Pool); err != nil {
		return nil, err
	}
	config := l.Project.Config
	err = l.Warehouse.Pool.Do(ctx, func(c *pg.Conn) error {
		stored, err := etl.Jobs(ctx, c, config.Name)
		for name, job := range config.Jobs {
			s.mu.Lock()
			from, scheduled := s.doneTo[name]
			known := stored[name].Timetable == job.Timetable()
			if known && scheduled {
				s.doneTo[name] = stored[name].DoneTo
			}
			s.mu.Unlock()
			if err == nil && scheduled && !known {
				err = etl.EnrolJob(ctx, c, config.Name, job, from)
			}
		}
		if err == nil {
			jobs, err = l.JobStatuses(ctx, c, true, s.Clock.Now())
		}
		return err
	})
	return jobs, err
}

// watch announces the jobs that are overdue, once for each due time.
func (s *Server) watch(ctx context.Context) {
	p, _ := s.Reload()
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
			a.Text += "\nit was due at " + due.Format("2006-01-02 15:04:05 MST")
			s.say(logrus.ErrorLevel, "%s", a.Text)
			j.deliver(a.Send(ctx, p))
		}
	}
}

// pending is the work that has waited longest: a due job, or a request.
func (s *Server) pending(ctx context.Context, l *loader.Loader) (job string, request *etl.JobRequest, err error) {
	jobs, err := s.statuses(ctx, l)
	if err != nil {
		return "", nil, err
	}
	earliest := s.Clock.Now().Add(time.Nanosecond)
	for _, j := range jobs {
		if j.Next != nil && j.Next.Before(earliest) {
			job, earliest = j.Name, *j.Next
		}
	}
	err = l.Warehouse.Pool.Do(ctx, func(c *pg.Conn) error {
		requests, err := etl.JobRequests(ctx, c, l.Project.Config.Name)
		for _, r := range requests {
			if l.Project.Config.Jobs[r.Job] != nil && (job == "" || r.At.Before(earliest)) {
				job, request, earliest = r.Job, &r, r.At
			}
		}
		return err
	})
	return job, request, err
}

// work does one pending job, if there is one. Waiting ends with ctx, and a run with working.
func (s *Server) work(ctx, working context.Context) (ran bool, err error) {
	p, _ := s.Reload()
	l, err := loader.Open(ctx, p)
	if err != nil {
		return false, err
	}
	defer l.Close()
	if name, _, err := s.pending(ctx, l); err != nil || name == "" {
		return false, err
	}
	lock, err := l.Lock(ctx, etl.LockOptions{Wait: true})
	if err != nil {
		return false, err
	}
	defer lock.Release()
	p, fault := s.Reload() // the wait may have been long
	if p.Config.Name != l.Project.Config.Name || p.Config.Warehouse != l.Project.Config.Warehouse {
		return true, nil
	}
	l.Project = p
	name, request, err := s.pending(ctx, l) // another instance may have done it
	if err != nil || name == "" {
		return true, err
	}
	j := &jobRun{project: p, job: p.Config.Jobs[name], options: loader.Options{Drain: ctx.Done()}, now: s.Clock.Now, fault: fault}
	s.mu.Lock()
	j.calledOverdue = s.alerted[name].After(s.doneTo[name])
	s.mu.Unlock()
	if request != nil {
		j.options.Params = request.Params
	}
	s.Say("job " + name + " started")
	l.Events.Notice = func(step, text string) { s.Say(step + ": " + text) }
	req, invalid := j.validate()
	summary, cause := j.run(working, l, lock, req, invalid)
	if summary == nil {
		return false, cause
	}
	if request != nil && summary.Status != etl.Interrupted {
		err = l.Warehouse.Pool.Do(working, func(c *pg.Conn) error { return request.Done(working, c, p.Config.Name) })
	}
	lock.Release()
	if s.Say(fmt.Sprintf("job %s %s: run %d, %.2fs", name, summary.Status, summary.ID, summary.Seconds)); summary.Status == etl.Failed {
		s.Say(j.alert(alert.Failure, summary, cause).Text)
	}
	j.announce(working, l, summary, cause)
	debug.FreeOSMemory()
	return true, err
}
