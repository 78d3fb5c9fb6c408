package loader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"nightload/internal/etl"
	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/sqltext"
	"nightload/internal/warehouse"
)

// Backfill reloads a range of the selected dwh tables, a chunk at a time. It
// moves no watermark, and lets waiting runs in between chunks.
func (l *Loader) Backfill(ctx context.Context, req *Request, g Range) (*Summary, error) {
	filling := *req
	filling.Kind = "backfill"
	return l.start(ctx, &filling, etl.LockOptions{Wait: req.Wait, Backfill: true}, func(r *run) error {
		if err := r.prepare(ctx); err != nil {
			return err
		}
		return r.backfill(ctx, g)
	})
}

func (r *run) backfill(ctx context.Context, g Range) error {
	k, borrowed, err := r.cutChunks(ctx, g)
	if err != nil {
		return err
	}
	isChunked := func(s *project.Step) bool {
		return k.cuts[s] != nil || s.Layer == project.DWH && k.cuts[r.graph.Delta(s)] != nil
	}
	chunked := r.withChecks(isChunked, r.steps)
	// What follows the range is refreshed once, except a table with a watermark, which only a run may move.
	dependents := r.graph.Dependents(slices.DeleteFunc(slices.Clone(chunked), func(s *project.Step) bool { return s.Layer != project.DWH }))
	whole := func(s *project.Step) bool {
		return s.Layer != project.Checks && !s.IsDelta() && r.graph.Delta(s) == nil
	}
	before := r.withChecks(func(s *project.Step) bool { return whole(s) && !dependents[s] }, r.steps)
	after := r.withChecks(func(s *project.Step) bool { return whole(s) && dependents[s] }, r.graph.Order)
	if err := checkParams(after, r.params); err != nil {
		return err
	}
	progress, done, err := r.resumePoint(ctx, k, chunked)
	if err != nil {
		return err
	}
	if err := r.execute(ctx, before); err != nil {
		return err
	}

	r.chunk = k
	err = r.loadChunks(ctx, chunked, progress, done, g.Zone)
	r.chunk = nil
	clear(r.plans)
	if ctx.Err() != nil {
		r.Events.Notice("backfill", "the same command goes on from here")
		return err
	}
	if err = errors.Join(err, r.Warehouse.RestoreIndexes(ctx)); err != nil {
		return err
	}
	for _, s := range borrowed {
		s.Cursor, r.stages[s] = "", &stage{step: s}
	}
	for _, s := range chunked {
		if s.Layer == project.DWH && r.task(s.Name, s).Written > 0 && r.task(s.Name, s).Detail["partitions"] == nil {
			_ = r.Warehouse.Pool.Exec(ctx, "ANALYZE (SKIP_LOCKED) "+s.Table.SQL()) // otherwise autovacuum will
		}
	}
	if err := r.execute(ctx, after); err != nil {
		return err
	}
	return progress.Finish(ctx, r.Warehouse.Pool)
}

// withChecks picks steps from a list, with the checks that read them.
func (r *run) withChecks(pick func(*project.Step) bool, from []*project.Step) []*project.Step {
	picked := slices.DeleteFunc(slices.Clone(from), func(s *project.Step) bool { return !pick(s) })
	return slices.DeleteFunc(slices.Clone(from), func(s *project.Step) bool {
		return !pick(s) && (s.Layer != project.Checks || !slices.ContainsFunc(r.graph.Reads[s], func(read *project.Step) bool { return slices.Contains(picked, read) }))
	})
}

// cutChunks cuts the range for each staging step that can be read in parts. One
// without a cursor borrows the --by column as one, if its readers would take a delta.
func (r *run) cutChunks(ctx context.Context, g Range) (k *chunk, borrowed []*project.Step, err error) {
	k = &chunk{cuts: map[*project.Step]*cuts{}}
	for _, s := range r.steps {
		readers := slices.DeleteFunc(slices.Clone(r.steps), func(o *project.Step) bool { return o.Layer == project.Checks || !slices.Contains(r.graph.Reads[o], s) })
		if s.Layer != project.Staging || len(readers) == 0 || !s.IsDelta() && (g.By == "" || slices.ContainsFunc(readers, func(o *project.Step) bool {
			return o.Layer != project.DWH || o.Mode == project.Replace || len(r.graph.Staged(o)) > 1
		})) {
			continue
		}
		if s.Kind == project.Files {
			return nil, nil, project.Invalid(s.Errorf(`files are loaded by name, not by range: choose them with a parameter in @files, or use "nightload run --full"`))
		}
		var shape *source.Shape
		err := r.Warehouse.Pool.Do(ctx, func(c *pg.Conn) (err error) { shape, err = r.describe(ctx, c, s); return err })
		if err != nil {
			return nil, nil, err
		}
		by, err := source.NewCursor(cmp.Or(g.By, s.Cursor), shape)
		if _, has := project.Resolve(g.By, shape.Names()); !has && !s.IsDelta() && len(r.steps) > 2 {
			continue
		} else if err != nil {
			return nil, nil, project.Invalid(s.Errorf("--by: %w", err))
		}
		if k.cuts[s], err = g.cut(by); err != nil {
			return nil, nil, project.Invalid(err)
		}
		if !s.IsDelta() {
			s.Cursor, borrowed = by.Column, append(borrowed, s)
		}
		bounds := k.cuts[s].bounds
		k.count = max(k.count, len(bounds)-1)
		zone := map[source.Kind]string{source.Instant: ", in time zone " + g.Zone.String(), source.WallClock: ", as stored, without a time zone"}[by.Kind]
		r.Events.Notice(s.Name, k.cuts[s].describe(bounds[0], bounds[len(bounds)-1], g.Zone)+zone)
	}
	if len(k.cuts) == 0 {
		err = project.Invalid(errors.New("no selected dwh table can be loaded by range: select one whose staging file has a @cursor, or name a column with --by"))
	}
	return k, borrowed, err
}

// resumePoint finds how many chunks of this very backfill are done. An edit, or an emptied table, makes it another one.
func (r *run) resumePoint(ctx context.Context, k *chunk, steps []*project.Step) (progress etl.Backfill, done int, err error) {
	err = r.Warehouse.Pool.Do(ctx, func(c *pg.Conn) error {
		parts := []string{r.params.String()}
		for _, s := range steps {
			if cut := k.cuts[s]; cut != nil {
				parts = append(parts, cut.by.Column, fmt.Sprint(cut.bounds))
			}
			if s.Layer == project.DWH {
				v, err := warehouse.DeltaTableVersion(ctx, c, s.Table, true)
				if err != nil {
					return err
				}
				parts = append(parts, v.Life)
			}
			parts = append(parts, s.Name, s.File.Code.Canonical())
		}
		progress = etl.Backfill{Project: r.log.Project, Signature: sqltext.Digest(parts...)}
		done, err = progress.Done(ctx, c)
		return err
	})
	return progress, done, err
}

func (r *run) loadChunks(ctx context.Context, steps []*project.Step, progress etl.Backfill, done int, zone *time.Location) error {
	k := r.chunk
	if done > 0 {
		r.Events.Notice("backfill", fmt.Sprintf("resuming after chunk %d of %d", done, k.count))
	}
	first := k.cuts[steps[slices.IndexFunc(steps, func(s *project.Step) bool { return k.cuts[s] != nil })]]
	var spent time.Duration
	for k.index = done; k.index < k.count; k.index++ {
		start, read := time.Now(), r.rowsStaged()
		k.last = k.index == k.count-1
		for s := range k.cuts { // a run in between may have changed the tables
			r.stages[s] = &stage{step: s, passed: r.stages[s].passed}
		}
		clear(r.plans)
		if err := r.execute(ctx, steps); err != nil {
			return err
		}
		spent += time.Since(start)
		w := first.window(k.index)
		text := fmt.Sprintf("chunk %d of %d, %s: %d rows", k.index+1, k.count, first.describe(w.From, w.To, zone), r.rowsStaged()-read)
		if left := spent / time.Duration(k.index+1-done) * time.Duration(k.count-k.index-1); !k.last {
			text += fmt.Sprintf("; about %s left", left.Round(time.Second))
		}
		err := r.retry(ctx, "backfill", "", func() error { return progress.Save(ctx, r.Warehouse.Pool, k.index+1) })
		if r.Events.Notice("backfill", text); err == nil {
			err = r.lock.Yield(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) rowsStaged() (rows int64) {
	for _, t := range r.tasks {
		if strings.HasPrefix(t.Step, string(project.Staging)+".") {
			rows += t.Read
		}
	}
	return rows
}
