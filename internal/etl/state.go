package etl

import (
	"context"
	"fmt"
	"time"

	"nightload/internal/pg"
	"nightload/internal/project"
)

// State is a row of etl.step_state; the migration describes its fields.
type State struct {
	Project      string
	Step         string
	Params       project.Params
	Staging      string
	Watermark    string
	HeldValue    string
	HeldBy       []string
	Source       string
	Definition   string
	Inputs       map[string]string
	TableLife    string
	TableVersion string
	HasRows      bool
	RepeatedKeys bool
	Unmatched    bool
	KeptEdit     bool
	LoadedAt     time.Time
}

const stateColumns = `project, step, params, staging, watermark, held_value, held_by, source, definition, inputs,
	table_life, table_version, has_rows, repeated_keys, unmatched, kept_edit, loaded_at`

// States lists a step's states, one per set of parameter values, oldest first.
// The empty step lists the whole project's.
func States(ctx context.Context, c *pg.Conn, project, step string) ([]State, error) {
	if step == "" {
		return pg.Structs[State](ctx, c, "SELECT "+stateColumns+" FROM etl.step_state WHERE project = $1 ORDER BY step, loaded_at", project)
	}
	return pg.Structs[State](ctx, c, "SELECT "+stateColumns+" FROM etl.step_state WHERE project = $1 AND step = $2 ORDER BY loaded_at", project, step)
}

// Save writes the state, in c's transaction if it has one.
func (s *State) Save(ctx context.Context, c *pg.Conn) error {
	return c.Exec(ctx, `
		INSERT INTO etl.step_state AS s (`+stateColumns+`)
		VALUES ($1, $2, $3, $4, $5, $6, coalesce($7, '{}'::text[]), $8, $9, coalesce($10, '{}'::jsonb), $11, $12, $13, $14, $15, $16, $17)
		ON CONFLICT (project, step, params) DO UPDATE SET (`+stateColumns+`) = ROW(excluded.*)`,
		s.Project, s.Step, s.Params, s.Staging, s.Watermark, s.HeldValue, s.HeldBy, s.Source, s.Definition, s.Inputs,
		s.TableLife, s.TableVersion, s.HasRows, s.RepeatedKeys, s.Unmatched, s.KeptEdit, s.LoadedAt)
}

// Claim records that the project fills these tables and no others. It refuses
// a table that another project fills.
func Claim(ctx context.Context, c *pg.Conn, name string, steps []*project.Step) error {
	var tables []string
	for _, s := range steps {
		if s.HasTable() {
			tables = append(tables, s.Name)
		}
	}
	return c.Attempt(ctx, true, func() error { return claim(ctx, c, name, tables) }) // a refused project is left holding nothing
}

func claim(ctx context.Context, c *pg.Conn, name string, tables []string) error {
	err := c.Exec(ctx, `
		WITH released AS (UPDATE etl.step_table SET project = NULL WHERE project = $1 AND step <> ALL (coalesce($2::text[], '{}')))
		INSERT INTO etl.step_table AS t (step, project)
		SELECT step, $1 FROM unnest($2) step WHERE step NOT IN (SELECT step FROM etl.step_table WHERE project = $1) ORDER BY 1
		ON CONFLICT (step) DO UPDATE SET project = $1 WHERE t.project IS NULL`, name, tables)
	if err != nil {
		return err
	}
	taken, err := pg.Structs[struct{ Step, Project string }](ctx, c,
		"SELECT step, project FROM etl.step_table WHERE step = ANY ($2) AND project <> $1 ORDER BY 1 LIMIT 1", name, tables)
	if err != nil {
		return err
	}
	if len(taken) > 0 {
		return project.Invalid(fmt.Errorf("%s belongs to project %q, which shares this warehouse: give the file another name in one of the two", taken[0].Step, taken[0].Project))
	}
	return nil
}

// Delete removes the state, in c's transaction if it has one.
func (s *State) Delete(ctx context.Context, c *pg.Conn) error {
	return c.Exec(ctx, "DELETE FROM etl.step_state WHERE project = $1 AND step = $2 AND params = $3", s.Project, s.Step, s.Params)
}

// Forget makes the next run read from the beginning.
func (s *State) Forget() { s.Watermark, s.HeldValue, s.HeldBy = "", "", nil }
