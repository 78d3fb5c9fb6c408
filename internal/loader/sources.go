package loader

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"nightload/internal/location"
	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/source/files"
	"nightload/internal/source/postgres"
	"nightload/internal/source/sqldb"
	"nightload/internal/warehouse"
)

// CheckURLs refuses a malformed URL, without connecting to anything.
func CheckURLs(p *project.Project) error {
	var errs []error
	if err := checkPostgresURL(p.Config.Warehouse.URL); err != nil {
		errs = append(errs, fmt.Errorf("[warehouse]: %w", err))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Config.Sources)) {
		if err := checkSourceURL(p, p.Config.Sources[name]); err != nil {
			errs = append(errs, fmt.Errorf("[sources.%s]: %w", name, err))
		}
	}
	return project.Invalid(errors.Join(errs...))
}

func checkSourceURL(p *project.Project, config *project.Source) (err error) {
	switch config.Kind() {
	case project.Postgres:
		err = checkPostgresURL(config.URL)
	case project.MySQL:
		_, err = sqldb.NewMySQL(config.URL, source.Options{})
	case project.Files:
		_, err = location.New(p, config)
	default:
	}
	return err
}

// OpenSource makes one of the project's sources. Without settle it does not
// wait for open transactions, which only a watermark needs.
func OpenSource(ctx context.Context, p *project.Project, config *project.Source, settle bool) (source.Source, error) {
	options := source.Options{Parallel: config.Parallel, LockTimeout: p.Config.Warehouse.LockTimeout.Duration}
	options.StallTimeout, options.RowSecurity = config.StallTimeout.Duration, config.RowSecurity
	if settle {
		options.Wait = config.Wait.Duration
	}
	switch config.Kind() {
	case project.MySQL:
		return sqldb.NewMySQL(config.URL, options)
	case project.SQLite:
		return sqldb.NewSQLite(p.Path(location.LocalPath(config.URL)), options), nil
	case project.Files:
		at, err := location.New(p, config)
		return &files.Source{Location: at}, err
	case project.Command:
		return &files.Command{Project: p, Config: config}, nil
	default:
		url, err := SourceURL(ctx, p, config)
		if err != nil {
			return nil, fmt.Errorf("source %s: %w", config.Name, err)
		}
		return postgres.New(url, options)
	}
}

// describe finds the shape of a staging step's rows.
func (r *run) describe(ctx context.Context, c *pg.Conn, step *project.Step) (*source.Shape, error) {
	shape := &source.Shape{Step: step, Params: r.params}
	src, err := r.source(ctx, step.Source)
	if err == nil && step.Declares() {
		err = warehouse.Declared(ctx, c, shape)
	}
	if err != nil {
		return nil, err
	}
	if err = src.Describe(ctx, shape); pg.Transient(err) {
		err = fmt.Errorf("source %s: %w", step.Source, err)
	}
	return shape, err
}

// source is a run's one instance of a source.
func (r *run) source(ctx context.Context, name string) (source.Source, error) {
	r.sourcesMu.Lock()
	defer r.sourcesMu.Unlock()
	if r.sources[name] == nil {
		settle := r.Kind != "backfill" && !r.readOnly() && slices.ContainsFunc(r.steps, func(s *project.Step) bool { return s.Source == name && s.IsDelta() })
		s, err := OpenSource(ctx, r.Project, r.Project.Config.Sources[name], settle)
		if err != nil {
			return nil, err
		}
		r.sources[name] = s
	}
	return r.sources[name], nil
}

// releaseSources lets go of the sources that none of these steps reads, so that
// a snapshot is not held while marts build.
func (r *run) releaseSources(remaining []*project.Step) {
	needed := map[string]bool{}
	for _, s := range remaining {
		needed[s.Source] = true
		for _, read := range r.graph.Reads[s] {
			needed[read.Source] = true
		}
	}
	r.sourcesMu.Lock()
	defer r.sourcesMu.Unlock()
	for name, s := range r.sources {
		if !needed[name] {
			s.Release()
		}
	}
}

func (r *run) closeSources() {
	for _, s := range r.sources {
		s.Close()
	}
}
