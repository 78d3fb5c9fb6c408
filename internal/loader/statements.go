package loader

import (
	"context"
	"slices"

	"nightload/internal/merge"
	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// The statements after a file's SELECT are each applied once to a table: when it is new or has other columns, and when the
// statement is new or edited. An index goes with the statement that made it. Nothing else that a statement did is undone.

// applied is a row of etl.step_statement.
type applied struct {
	Digest, Target string
	Indexes        []string
}

func decoratedSteps(ctx context.Context, c *pg.Conn, project string) ([]string, error) {
	return pg.Values[string](ctx, c, "SELECT DISTINCT step FROM etl.step_statement WHERE project = $1", project)
}

func (p *Planner) hasStatements(step *project.Step) bool {
	return len(step.Statements) > 0 || slices.Contains(p.decorated, step.Name)
}

// applyStatements runs those of a step's statements that its table has not had, in c's transaction.
func (p *Planner) applyStatements(ctx context.Context, c *pg.Conn, step *project.Step) error {
	if !p.hasStatements(step) {
		return nil
	}
	var queries []sqltext.Query
	var digests []string
	for _, statement := range step.Statements {
		q, err := project.StatementQuery(statement, p.Request.Values)
		if err != nil {
			return err
		}
		queries = append(queries, q)
		digests = append(digests, sqltext.Digest(statement.Code.Canonical(), p.Request.Values.Only(paramsOf(statement)).String()))
	}
	target, err := pg.Value[string](ctx, c,
		"SELECT $1::text::regclass::oid || '/' || array_agg(attnum ORDER BY attnum)::text FROM pg_attribute "+
			"WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped", step.Table.SQL())
	if err != nil {
		return err
	}
	earlier, err := p.retireStatements(ctx, c, step, target, digests)
	if err != nil {
		return err
	}
	for i, q := range queries {
		was := slices.IndexFunc(earlier, func(a applied) bool { return a.Digest == digests[i] })
		if was >= 0 && earlier[was].Target == target || slices.Index(digests, digests[i]) < i {
			continue
		}
		if err := p.applyStatement(ctx, c, step, q, applied{Digest: digests[i], Target: target}, was >= 0); err != nil {
			return pg.LocateAt(pg.Locate(err, q, merge.Advice), q.File, q.File.Code[0].Pos)
		}
	}
	return nil
}

func paramsOf(f *sqltext.File) (names []string) {
	for _, t := range f.Params(func(string) bool { return true }) {
		names = append(names, t.Name())
	}
	return names
}

// retireStatements forgets the statements that are gone or must be applied again, drops their indexes, and returns all that were on record.
func (p *Planner) retireStatements(
	ctx context.Context, c *pg.Conn, step *project.Step, target string, digests []string,
) ([]applied, error) {
	const ofStep = " FROM etl.step_statement WHERE project = $1 AND step = $2"
	earlier, err := pg.Structs[applied](ctx, c, "SELECT digest, target, indexes"+ofStep, p.Project.Config.Name, step.Name)
	for _, a := range earlier {
		if a.Target == target && slices.Contains(digests, a.Digest) {
			continue
		}
		for _, index := range a.Indexes {
			if err := c.Exec(ctx, "DROP INDEX IF EXISTS "+sqltext.Name{Schema: step.Table.Schema, Name: index}.SQL()); err != nil {
				return nil, err
			}
		}
		if err := c.Exec(ctx, "DELETE"+ofStep+" AND digest = $3", p.Project.Config.Name, step.Name, a.Digest); err != nil {
			return nil, err
		}
	}
	return earlier, err
}

// indexesSQL lists a table's indexes that belong to no constraint.
const indexesSQL = `SELECT relname::text FROM pg_index JOIN pg_class c ON c.oid = indexrelid
	WHERE indrelid = $1::text::regclass AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = c.oid AND conrelid = indrelid)`

// applyStatement runs and records a statement. If it has been run before, what it makes may still be there, as after a restore.
func (p *Planner) applyStatement(ctx context.Context, c *pg.Conn, step *project.Step, q sqltext.Query, a applied, again bool) error {
	before, err := pg.Values[string](ctx, c, indexesSQL, step.Table.SQL())
	if err != nil {
		return err
	}
	err = c.Attempt(ctx, true, func() error { return c.Exec(ctx, q.Text) })
	if exists := slices.Contains([]string{"42710", "42P07", "42P16"}, pg.Code(err)); err != nil && (!again || !exists) {
		return err
	}
	return c.Exec(ctx, "INSERT INTO etl.step_statement SELECT $2, $3, $4, $5, ARRAY("+indexesSQL+" EXCEPT SELECT unnest($6::text[]))",
		step.Table.SQL(), p.Project.Config.Name, step.Name, a.Digest, a.Target, before)
}
