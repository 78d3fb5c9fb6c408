package etl

import (
	"context"

	"nightload/internal/pg"
)

// A run whose process died still says "running" until the next run starts;
// readers see through that by its lock.
var deadSQL = "r.status = 'running' AND NOT " + heldSQL(runLock, "r.run_id")

// Runs lists a project's newest runs, or just run id when that is not 0.
func Runs(ctx context.Context, c *pg.Conn, project string, id int64, limit int) ([]RunRecord, error) {
	return pg.Structs[RunRecord](ctx, c, `
		SELECT run_id, project, coalesce(job, ''), kind, params, CASE WHEN dead THEN 'interrupted' ELSE status END,
			started_at, finished_at, extract(epoch FROM coalesce(duration, CASE WHEN dead THEN '0' ELSE now() - started_at END))::float8,
			coalesce(error, CASE WHEN dead THEN $4 ELSE '' END)
		FROM etl.run_log r, LATERAL (SELECT `+deadSQL+`) d(dead)
		WHERE project = $1 AND $2::bigint IN (0, run_id) ORDER BY run_id DESC LIMIT $3`, project, id, limit, abandoned)
}

const stepColumns = `s.run_id, s.step, CASE WHEN s.status = 'running' AND dead THEN 'interrupted' ELSE s.status END, s.started_at,
	extract(epoch FROM coalesce(s.duration, CASE WHEN s.status = 'running' AND NOT dead THEN now() - s.started_at END, '0'))::float8,
	s.rows_read, s.rows_deleted, s.rows_written, s.detail, coalesce(s.error, '')`

// Steps lists a run's steps in the order that they started.
func Steps(ctx context.Context, c *pg.Conn, runID int64) ([]StepRecord, error) {
	return pg.Structs[StepRecord](ctx, c, `
		WITH run AS MATERIALIZED (SELECT run_id, `+deadSQL+` AS dead FROM etl.run_log r WHERE run_id = $1)
		SELECT `+stepColumns+` FROM run JOIN etl.step_log s USING (run_id) ORDER BY s.started_at, s.step`, runID)
}
