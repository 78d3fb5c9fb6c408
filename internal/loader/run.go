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
	"nightload/internal/migrate"
	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/warehouse"
)

// Options say what a run does.
type Options struct {
	Job    string
	Select []string // default: the job's, or everything
	Params project.Params
	// Full reads every source from the beginning; Force skips no mart.
	Full, Force  bool
	AllowRemoval bool
	// Wait queues for the project's lock instead of failing with etl.ErrBusy.
	Wait bool
	// OptionalParams leaves it to the command to ask for the parameters that it needs.
	OptionalParams bool
	// Kind goes in the run log. Default "run".
	Kind string
	// Drain, once closed, keeps further steps from starting.
	Drain <-chan struct{}
	// Lock, if set, is the project's lock, which the caller holds.
	Lock *etl.Lock

	repair []string // the steps that are read whole
}

// Summary is a finished run.
type Summary struct {
	etl.RunRecord
	Steps []etl.StepRecord `json:"steps"`
}

// Request is a run's options, checked against the project's files.
type Request struct {
	Options
	params     project.Params
	migrations []*migrate.File
}

// Validate finds all that is wrong with a call or a project without connecting to anything.
func Validate(p *project.Project, o Options) (*Request, error) {
	req := &Request{Options: o}
	job, err := p.Job(o.Job)
	if err != nil {
		return nil, err
	}
	if len(o.Select) == 0 && job != nil {
		req.Select = job.Select
	}
	var paramsErr, migrationsErr error
	req.params, paramsErr = p.Params(job, o.Params)
	req.migrations, migrationsErr = migrate.ReadFiles(p)
	errs := []error{CheckURLs(p), paramsErr, migrationsErr}
	graph, err := p.Graph(project.Links{})
	if err == nil {
		var steps []*project.Step
		if steps, err = graph.Select(req.Select); paramsErr == nil && !o.OptionalParams {
			errs = append(errs, checkParams(steps, req.params))
		}
	}
	return req, project.Invalid(errors.Join(append(errs, err)...))
}

func checkParams(steps []*project.Step, params project.Params) error {
	var errs []error
	for _, s := range steps {
		errs = append(errs, s.CheckParams(params))
	}
	return project.Invalid(errors.Join(errs...))
}

// run is one run under way.
type run struct {
	*Loader
	*Request
	lock *etl.Lock
	log  *etl.Run

	graph  *project.Graph
	steps  []*project.Step
	stages map[*project.Step]*stage
	checks map[*project.Step][]*project.Step // by the step in whose transaction they run

	chunk  *chunk  // set during a backfill
	report *Report // set when verifying
	trying bool    // set in a trial

	sourcesMu sync.Mutex
	sources   map[string]source.Source

	mu        sync.Mutex
	inputs    map[*project.Step]*warehouse.Inputs
	plans     map[*project.Step]*warehouse.Plan
	tasks     []*task
	postponed []*project.Step // steps with removals left for a second pass
	givenUp   map[string]bool // the sources ("" is the warehouse) that outlasted all retries

	scriptRan, faulted atomic.Bool
}

func (l *Loader) newRun(req *Request) *run {
	return &run{Loader: l, Request: req, sources: map[string]source.Source{}, plans: map[*project.Step]*warehouse.Plan{}, givenUp: map[string]bool{}}
}

// readOnly reports whether the run must leave the user's tables as they are.
func (r *run) readOnly() bool { return r.report != nil || r.trying }

// Run does one load. The Summary is nil if it could not start.
func (l *Loader) Run(ctx context.Context, req *Request) (*Summary, error) {
	return l.start(ctx, req, etl.LockOptions{Wait: req.Wait}, func(r *run) error {
		if err := r.prepare(ctx); err != nil {
			return err
		}
		return r.execute(ctx, r.steps)
	})
}

// Fail logs a run that could not start because the project is invalid.
func (l *Loader) Fail(ctx context.Context, o Options, cause error) (*Summary, error) {
	return l.start(ctx, &Request{Options: o, params: o.Params}, etl.LockOptions{Wait: o.Wait}, func(*run) error { return cause })
}

// Lock takes the project's lock, and sees that the etl schema and any indexes that a backfill put off are there.
func (l *Loader) Lock(ctx context.Context, o etl.LockOptions) (*etl.Lock, error) {
	lock, err := etl.TakeLock(ctx, l.Warehouse.Pool, l.Project.Config.Name, o)
	if err != nil {
		return nil, err
	}
	if err := etl.Install(ctx, l.Warehouse.Pool); err != nil {
		lock.Release()
		return nil, fmt.Errorf("preparing the etl schema: %w", err)
	}
	if err := l.Warehouse.RestoreIndexes(ctx); err != nil {
		lock.Release()
		return nil, err
	}
	return lock, nil
}

// Migrator works on the given migrations of the project.
func (l *Loader) Migrator(files []*migrate.File) *migrate.Migrator {
	return &migrate.Migrator{Pool: l.Warehouse.Pool, Project: l.Project.Config.Name, Env: l.Project.Env, Files: files}
}

// start runs body under the lock, as one entry of the run log.
func (l *Loader) start(ctx context.Context, req *Request, o etl.LockOptions, body func(*run) error) (*Summary, error) {
	r := l.newRun(req)
	var err error
	if r.lock = req.Lock; r.lock == nil {
		if r.lock, err = l.Lock(ctx, o); err != nil {
			return nil, err
		}
		defer r.lock.Release()
	}
	record := etl.RunRecord{Job: req.Job, Kind: req.Kind, Params: req.params}
	if record.Kind == "" {
		record.Kind = "run"
	}
	if r.log, err = r.lock.Begin(ctx, record); err != nil {
		return nil, err
	}
	entry := l.Log.WithFields(logrus.Fields{"run_id": r.log.ID, "project": r.log.Project, "kind": record.Kind, "job": req.Job})
	entry.WithField("params", req.params).Info("run started")

	err = body(r)
	r.closeSources()
	status, level := etl.OK, logrus.InfoLevel
	if err != nil {
		status, level, entry = etl.Failed, logrus.ErrorLevel, entry.WithError(err)
	}
	if err != nil && (ctx.Err() != nil || errors.Is(err, errDrained)) {
		status = etl.Interrupted
	}
	summary, logErr := r.finish(ctx, status, err)
	entry.WithFields(logrus.Fields{"status": status, "seconds": summary.Seconds}).Log(level, "run finished")
	return summary, errors.Join(err, logErr)
}

func (r *run) finish(ctx context.Context, status etl.Status, cause error) (*Summary, error) {
	limit := time.Minute
	if ctx.Err() != nil {
		limit = 5 * time.Second
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	summary := &Summary{}
	for _, t := range r.tasks {
		if t.Status == etl.Running || t.Status == "" { // between two of its parts
			t.Status = etl.Interrupted
			r.record(ctx, t)
		}
		summary.Steps = append(summary.Steps, t.StepRecord)
	}
	err := r.retry(ctx, "log", "", func() error {
		for _, record := range summary.Steps {
			if r.faulted.Load() { // a server crash may have taken rows of the step log with it
				if err := r.log.Log(ctx, record); err != nil {
					return err
				}
			}
		}
		if err := r.log.Finish(ctx, status, cause); err != nil {
			return err
		}
		return r.log.Tidy(ctx, r.Project.Config.Log.Keep.Duration)
	})
	summary.RunRecord = r.log.RunRecord
	return summary, err
}

// prepare migrates and verifies the warehouse, and settles the steps and their order.
func (r *run) prepare(ctx context.Context) error {
	t := r.task("migrate", nil)
	err := r.perform(ctx, t, func(ctx context.Context) error {
		if err := r.migrate(ctx, t); err != nil {
			return err
		}
		return r.Warehouse.Pool.Do(ctx, func(c *pg.Conn) error {
			if err := r.order(ctx, c); err != nil {
				return err
			}
			if err := r.claim(ctx, c); err != nil {
				return err
			}
			return r.Warehouse.DropWorkTables(ctx, c)
		})
	})
	if err != nil {
		return Reported{err}
	}
	return nil
}

// claim makes the schemas that no migration did, and takes the steps' tables for this project.
func (r *run) claim(ctx context.Context, c *pg.Conn) error {
	for _, layer := range []project.Layer{project.Staging, project.Marts} {
		if slices.ContainsFunc(r.Project.Steps, func(s *project.Step) bool { return s.Layer == layer }) {
			if err := etl.CreateSchema(ctx, c, string(layer)); err != nil {
				return err
			}
		}
	}
	return etl.Claim(ctx, c, r.Project.Config.Name, r.Project.Steps)
}

func (r *run) migrate(ctx context.Context, t *task) error {
	m := r.Migrator(r.migrations)
	if r.report != nil {
		entries, err := m.Status(ctx)
		if i := slices.IndexFunc(entries, func(e migrate.Entry) bool { return e.State == migrate.Pending }); i >= 0 {
			return project.Invalid(fmt.Errorf(`migration %s is not applied yet: "nightload run" comes before verify`, entries[i].Name))
		} else if err != nil {
			return err
		}
	}
	applied, err := m.Up(ctx)
	if len(applied) > 0 {
		r.Warehouse.Pool.Reset() // a session learns of extensions when it begins
		t.Detail["applied"], t.Detail["note"] = applied, "applied "+strings.Join(applied, ", ")
	}
	return err
}

// order builds the graph again, now with what the catalog knows of views, functions and foreign keys.
func (r *run) order(ctx context.Context, c *pg.Conn) (err error) {
	if r.inputs, err = warehouse.Resolve(ctx, c, r.Project.Steps); err != nil {
		return err
	}
	links, err := warehouse.Links(ctx, c, r.inputs)
	if err != nil {
		return err
	}
	if r.graph, err = r.Project.Graph(links); err != nil {
		return err
	}
	if r.steps, err = r.graph.Select(r.Select); err != nil {
		return err
	}
	r.stages = map[*project.Step]*stage{}
	for _, s := range r.Project.Steps {
		if s.Layer == project.Staging {
			r.stages[s] = &stage{step: s}
		}
	}
	if r.OptionalParams {
		return nil
	}
	return checkParams(r.steps, r.params)
}

// Reported wraps an error that Events.Finished has already shown.
type Reported struct{ error }

func (e Reported) Unwrap() error { return e.error }
