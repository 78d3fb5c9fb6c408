package changelog

import (
	"context"

	"nightload/internal/pg"
	"nightload/internal/private"
	"nightload/internal/sqltext"
)

// Position is how far a step has followed a table, and in which columns.
type Position struct {
	Input   string
	Counter string
	Columns []string
}

// Advance replaces a step's positions, in the transaction that has brought it there.
func Advance(ctx context.Context, c *pg.Conn, reader private.Owner, positions []Position) error {
	if positions == nil {
		positions = []Position{}
	}
	return c.Exec(ctx, `
		WITH forgotten AS (DELETE FROM etl.change_reader WHERE (project, step, params) = ($1, $2, $3))
		INSERT INTO etl.change_reader
		SELECT $1, $2, $3, "Input", "Counter", coalesce("Columns", '{}') FROM jsonb_to_recordset($4) p("Input" text, "Counter" text, "Columns" text[])`,
		reader.Project, reader.Step, reader.Params, positions)
}

// maxEntries is how many writes of a table a reader may fall behind.
const maxEntries = 100

// An entry is needed if a reader stands at its start, or at that of an earlier one. One that is far behind is not waited for.
const trimSQL = `
	WITH needed AS (
		SELECT id FROM (
			SELECT id, row_number() OVER later AS entries, sum(row_count) OVER later - row_count AS rows_after,
				bool_or(EXISTS (SELECT FROM etl.change_reader r WHERE r.input = l.input AND r.counter = l.counter_before))
					OVER (PARTITION BY input ORDER BY id) AS awaited,
				(SELECT reltuples FROM pg_class WHERE oid = to_regclass(format('%I.%I', split_part(input, '.', 1), substr(input, strpos(input, '.') + 1))))
			FROM etl.change_log l WINDOW later AS (PARTITION BY input ORDER BY id DESC)) l
		WHERE awaited AND entries <= $1 AND rows_after <= greatest(reltuples, 1e6))
	DELETE FROM etl.change_log WHERE id IN (SELECT id FROM etl.change_log WHERE id NOT IN (TABLE needed) FOR UPDATE SKIP LOCKED)
	RETURNING name`

// Trim removes the entries that no reader needs.
func Trim(ctx context.Context, c *pg.Conn) error {
	return c.Attempt(ctx, true, func() error {
		names, err := pg.Values[string](ctx, c, trimSQL, maxEntries)
		if err != nil || len(names) == 0 {
			return err
		}
		return c.Exec(ctx, "DROP TABLE IF EXISTS "+sqltext.List("etl.", names))
	})
}
