package etl

import (
	"context"

	"nightload/internal/pg"
	"nightload/internal/source"
)

// Files lists the files that a state's table has loaded.
func (s *State) Files(ctx context.Context, c *pg.Conn) ([]source.File, error) {
	return pg.Structs[source.File](ctx, c, `SELECT file, size, stamp, digest FROM etl.file_ledger WHERE project = $1 AND step = $2 AND params = $3`, s.Project, s.Step, s.Params)
}

// SaveFiles adds files to the ledger; with only set, it forgets all others.
func (s *State) SaveFiles(ctx context.Context, c *pg.Conn, files []source.File, only bool) error {
	return c.Exec(ctx, `
		WITH f AS (SELECT * FROM jsonb_to_recordset($4) f("Name" text, "Size" bigint, "Stamp" text, "Digest" text)),
		gone AS (DELETE FROM etl.file_ledger WHERE $5 AND project = $1 AND step = $2 AND params = $3 AND file NOT IN (SELECT "Name" FROM f))
		INSERT INTO etl.file_ledger AS l SELECT $1, $2, $3, f.* FROM f
		ON CONFLICT (project, step, params, file) DO UPDATE SET (size, stamp, digest) = (excluded.size, excluded.stamp, excluded.digest)
		WHERE (l.stamp, l.digest) <> (excluded.stamp, excluded.digest)`, s.Project, s.Step, s.Params, append([]source.File{}, files...), only)
}

// ForgetFiles takes files out of the ledger.
func (s *State) ForgetFiles(ctx context.Context, c *pg.Conn, names []string) error {
	return c.Exec(ctx, "DELETE FROM etl.file_ledger WHERE project = $1 AND step = $2 AND params = $3 AND file = ANY ($4)", s.Project, s.Step, s.Params, names)
}
