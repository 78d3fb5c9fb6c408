package loader

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/source/postgres"
)

// CheckURLs refuses a malformed URL, without connecting to anything.
func CheckURLs(p *project.Project) error {
	var errs []error
	if err := checkPostgresURL(p.Config.Warehouse.URL); err != nil {
		errs = append(errs, fmt.Errorf("[warehouse]: %w", err))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Config.Sources)) {
		if err := checkPostgresURL(p.Config.Sources[name].URL); err != nil {
			errs = append(errs, fmt.Errorf("[sources.%s]: %w", name, err))
		}
	}
	return project.Invalid(errors.Join(errs...))
}

// OpenSource makes one of the project's sources. Without settle it does not
// wait for open transactions, which only a watermark needs.
func OpenSource(ctx context.Context, p *project.Project, config *project.Source, settle bool) (source.Source, error) {
	url, err := SourceURL(ctx, p, config)
	if err != nil {
		return nil, fmt.Errorf("source %s: %w", config.Name, err)
	}
	options := source.Options{Parallel: config.Parallel, LockTimeout: p.Config.Warehouse.LockTimeout.Duration}
	if settle {
		options.Wait = config.Wait.Duration
	}
	return postgres.New(url, options)
}

// source is a run's one instance of a source.
func (r *run) source(ctx context.Context, name string) (source.Source, error) {
	r.sourcesMu.Lock()
	defer r.sourcesMu.Unlock()
	if r.sources[name] == nil {
		settle := r.Kind != "backfill" && r.report == nil && slices.ContainsFunc(r.steps, func(s *project.Step) bool { return s.Source == name && s.IsDelta() })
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
