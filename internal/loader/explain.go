package loader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nightload/internal/human"
	"nightload/internal/migrate"
	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/warehouse"
)

// Explanation is what a run would do.
type Explanation struct {
	Project   string            `json:"project"`
	Warehouse string            `json:"warehouse"`
	Sources   map[string]string `json:"sources"`
	Params    project.Params    `json:"params"`
	Pending   []string          `json:"pending_migrations"`
	Steps     []StepPlan        `json:"steps"`
}

// StepPlan is what a run would do for one step.
type StepPlan struct {
	Step    string   `json:"step"`
	After   []string `json:"after,omitempty"`
	State   string   `json:"state,omitempty"`
	Why     string   `json:"why"`
	Window  string   `json:"window,omitempty"`
	Key     []string `json:"key,omitempty"`
	Write   string   `json:"write,omitempty"`
	Indexes string   `json:"indexes,omitempty"`
	SQL     []string `json:"sql,omitempty"`
}

// Explain makes a run's own decisions, and stops before acting on them.
func (l *Loader) Explain(ctx context.Context, req *Request) (*Explanation, error) {
	config := l.Project.Config
	e := &Explanation{Project: config.Name, Warehouse: pg.Redact(config.Warehouse.URL), Sources: map[string]string{}, Params: req.params}
	for name, s := range config.Sources {
		if e.Sources[name] = pg.Redact(s.URL); s.Kind() == project.Command {
			e.Sources[name] = s.Command[0] + strings.Repeat(" ***", len(s.Command)-1) // arguments may be secrets
		}
	}
	entries, err := l.Migrator(req.migrations).Status(ctx)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.State == migrate.Pending {
			e.Pending = append(e.Pending, entry.Name)
		}
	}
	faults, err := l.trial(ctx, req, func(r *run, c *pg.Conn) error {
		var sound []*project.Step // a staging step's window depends on its readers, so all tables come first
		err := r.tryEach(ctx, c, r.steps, func(s *project.Step) error { sound = append(sound, s); return nil })
		errs := []error{err}
		for _, s := range sound {
			plan := StepPlan{Step: s.Name, After: project.StepNames(r.graph.Needs[s]), Why: "runs every time"}
			err := c.Attempt(ctx, true, func() error { return r.explain(ctx, c, s, &plan) })
			if errs = append(errs, err); err == nil {
				e.Steps = append(e.Steps, plan)
			}
		}
		return errors.Join(errs...)
	})
	return e, errors.Join(faults, err)
}

func (r *run) explain(ctx context.Context, c *pg.Conn, s *project.Step, out *StepPlan) error {
	if s.Layer == project.Staging {
		return r.explainStaging(ctx, c, s, out)
	}
	if s.Script || !s.HasTable() {
		q, err := s.Query(r.params)
		out.SQL = []string{q.Text}
		return err
	}
	table, versions, err := r.inspect(ctx, c, s, nil)
	if err != nil {
		return err
	}
	plan := table.plan
	out.State, out.Key, out.Write = "never loaded", plan.Key, plan.Mode
	if !table.state.LoadedAt.IsZero() {
		out.State = "loaded " + human.Time(table.state.LoadedAt)
	}
	if table.state.Watermark != "" {
		out.State += ", watermark " + table.state.Watermark
	}
	for _, input := range slices.Sorted(maps.Keys(s.Changes)) {
		out.Write += "; when " + input + " changes, " + cmp.Or(plan.Unproven[input], "only the keys touched")
	}
	if plan.InPlace != "" {
		out.Write += ", updating in place as " + plan.InPlace
	}
	load := warehouse.Load{Plan: plan, Owners: table.owners()}
	if plan.Delta != nil {
		n, err := table.need(ctx, c, plan.Delta, versions)
		if err != nil {
			return err
		}
		delta := &warehouse.Extract{Request: n.request(plan.Delta)}
		load.Extracts, out.Window, out.Why = []*warehouse.Extract{delta}, windowOf(delta, n.why), "merges the delta of "+plan.Delta.Step.Name
		if s.Deletes != project.Keep && table.ledger == nil {
			load.ReadKeys = r.sources[plan.Delta.Step.Source].Extract
		}
	} else if out.Why = "runs: " + table.outdated(versions); out.Why == "runs: " {
		out.Why = "skipped: nothing that it reads has changed"
		if reads := slices.DeleteFunc(slices.Clone(r.graph.Reads[s]), func(read *project.Step) bool { return !slices.Contains(r.steps, read) }); len(reads) > 0 {
			out.Why = "skipped, unless this run changes " + strings.Join(project.StepNames(reads), " or ")
		}
	}
	filled, err := warehouse.HasRows(ctx, c, s.Table)
	if !filled && plan.Streams() != nil {
		out.Write += "; this time straight from the source, unless another step reads " + plan.Delta.Step.Name
	}
	if err == nil {
		out.SQL, out.Indexes, err = r.Warehouse.Rehearse(ctx, load, !filled)
	}
	return err
}

func windowOf(e *warehouse.Extract, why string) string {
	detail := warehouse.Detail{}
	if describeWindow(detail, e, why); len(e.CompleteBy) > 0 {
		return fmt.Sprintf("%s, and the other rows of each %s", detail["window"], strings.Join(e.CompleteBy, ", "))
	}
	return fmt.Sprint(detail["window"])
}

func (r *run) explainStaging(ctx context.Context, c *pg.Conn, s *project.Step, out *StepPlan) error {
	shape := r.stages[s].shape
	n, err := r.readersNeed(ctx, c, shape)
	if err != nil {
		return err
	}
	req := n.request(shape)
	out.Window, out.Why = windowOf(&warehouse.Extract{Request: req}, n.why), "reads source "+s.Source
	if db, ok := r.sources[s.Source].(source.Database); ok {
		statement, err := db.Statement(req)
		out.SQL = []string{statement}
		return err
	}
	return nil
}

// Lines is the explanation's environment as pairs of a label and a value.
func (e *Explanation) Lines() [][2]string {
	lines := [][2]string{{"project", e.Project}, {"warehouse", e.Warehouse}}
	for _, name := range slices.Sorted(maps.Keys(e.Sources)) {
		lines = append(lines, [2]string{"source " + name, e.Sources[name]})
	}
	return append(lines, [2]string{"params", cmp.Or(e.Params.String(), "none")}, [2]string{"to migrate", cmp.Or(strings.Join(e.Pending, ", "), "nothing")})
}
