package warehouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/sqltext"
	"nightload/internal/suggest"
)

// The columns that the loader fills itself.
const (
	validFrom = "valid_from"
	validTo   = "valid_to"
	deletedAt = "deleted_at"
)

// Plan is how a file's result relates to its table and to the staging tables behind it.
type Plan struct {
	Step   *project.Step
	Params project.Params
	Inputs *Inputs
	Table  *Table
	Mode   string
	// Delta is the staging step with a cursor, if the file reads one.
	Delta *source.Shape

	// Key identifies the stored rows that a delta replaces. It is empty when the whole table is replaced.
	Key []string
	// Identity pairs a new row with a stored one. Without it, rows pair by all their values.
	Identity []string
	// InPlace says why changed rows are updated rather than deleted and inserted.
	InPlace string
	// CompleteBy are the staging columns by which the delta must hold whole groups.
	CompleteBy []string
	// NeedsWhole says why no delta would do.
	NeedsWhole string
	// Unproven says, for an input named in @changes, why its changes cannot be followed by key.
	Unproven map[string]string
	// KeysShowDeletes is set when a row is gone from the source exactly if its key is.
	KeysShowDeletes bool
	// Definition changes when the same source rows could give other table rows.
	Definition string

	query   sqltext.Query
	fields  []pgconn.FieldDescription
	columns []string // the table's columns that new rows have
	exact   bool     // casts give the result the table's own types
	staged  []*source.Shape
	trace
}

var advice = map[string]string{
	pg.LockNotAvailable: "Another session held a lock for longer than lock_timeout: end it, or raise lock_timeout in config.toml.",
	pg.NoPrivilege:      "The warehouse role must own the tables that it loads, and be able to read what they look up.",
	pg.ForeignKey:       "Load the table that it refers to as well, or have this file leave out the rows without a parent.",
	pg.UniqueViolation:  `A stored row with another key has this value. If the source has deleted that row, set @deletes = "remove".`,
	pg.UndefinedColumn:  "A staging table has the columns that its source gives now. If the source renamed or dropped this one, follow it here.",
	"23514":             `If no partition takes the row, add one in a migration, or have the loader add them, as with -- @partition = "month".`,
	"42804":             "Cast the column in this file, or change its type in a migration.",
	"22003":             "Widen the column in a migration, or round it in this file.",
	"22001":             "Widen the column in a migration, or shorten it in this file.",
	"22P05":             "If the text holds a NUL, @clean = true in the staging file takes it out.",
}

// NewPlan plans a step whose table and staging tables exist.
func NewPlan(ctx context.Context, c *pg.Conn, step *project.Step, params project.Params, inputs *Inputs, staged []*source.Shape, delta *project.Step) (*Plan, error) {
	p := &Plan{Step: step, Params: params, Inputs: inputs, Mode: step.Mode, staged: staged}
	if step.Layer == project.Marts {
		p.Mode = project.Replace
	}
	if i := slices.IndexFunc(staged, func(s *source.Shape) bool { return s.Step == delta }); i >= 0 {
		p.Delta = staged[i]
	}
	var err error
	if p.query, p.fields, err = Describe(ctx, c, step, params); err != nil {
		return nil, err
	}
	if p.Table, err = LoadTable(ctx, c, step.Table); err != nil {
		return nil, err
	}
	if p.Table == nil {
		return nil, missingTable(ctx, c, step)
	}
	if err := p.matchColumns(); err != nil {
		return nil, step.Errorf("%w", err)
	}
	if err := p.checkPartitioning(); err != nil {
		return nil, step.Errorf("%w", err)
	}
	if err := p.findOrigins(ctx, c); err != nil {
		return nil, err
	}
	if err := p.chooseKey(); err != nil {
		return nil, step.Errorf("%w", err)
	}
	if by := p.Table.DistributedBy; by != "" && (!slices.Contains(p.columns, by) || p.Identity != nil && !slices.Contains(p.Identity, by)) {
		return nil, step.Errorf("%s is distributed by %s, so the file must fill that column, and a history's key must include it", step.Name, by)
	}
	if err := p.traceLocally(ctx, c); err != nil {
		return nil, pg.Locate(err, p.query, advice)
	}
	if p.Mode == project.Replace {
		p.constants, p.NeedsWhole = nil, `@mode = "replace"`
	}
	p.define()
	return p, nil
}

// Describe gives a file's query and its result columns.
func Describe(ctx context.Context, c *pg.Conn, step *project.Step, params project.Params) (sqltext.Query, []pgconn.FieldDescription, error) {
	q, err := step.Query(params)
	if err != nil {
		return q, nil, err
	}
	fields, err := c.Describe(ctx, q.Text)
	if err != nil {
		return q, nil, pg.Locate(err, q, advice)
	}
	if step.Layer == project.Checks {
		return q, fields, nil
	}
	return q, fields, source.CheckNames(step, fieldNames(fields))
}

func fieldNames(fields []pgconn.FieldDescription) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return names
}

func missingTable(ctx context.Context, c *pg.Conn, step *project.Step) error {
	others, err := pg.Values[string](ctx, c, "SELECT tablename::text FROM pg_tables WHERE schemaname = $1", step.Table.Schema)
	if err != nil {
		return err
	}
	return step.Errorf(`table %s does not exist%s: "nightload migrate draft" writes the migration for it`, step.Name, suggest.Hint(step.Table.Name, others))
}

// managed lists the columns that the step's settings have the loader fill.
func (p *Plan) managed() []string {
	var names []string
	if p.Mode == project.History {
		names = append(names, validFrom, validTo)
	}
	if p.Step.Deletes == project.Mark {
		names = append(names, deletedAt)
	}
	return names
}

func (p *Plan) matchColumns() error {
	t := p.Table
	if t.Kind != "r" && t.Kind != "p" {
		return fmt.Errorf("%s is not a table: drop it, or rename this file", t.Name)
	}
	p.exact = true
	for _, f := range p.fields {
		switch column := t.Column(f.Name); {
		case slices.Contains(p.managed(), f.Name):
			return fmt.Errorf("the loader fills %s itself: take it out of the SELECT, or rename it", f.Name)
		case column == nil:
			return fmt.Errorf("%s has no column %q%s: add it with \"nightload migrate draft\", or take it out of the SELECT", t.Name, f.Name, suggest.Hint(f.Name, t.Names()))
		case column.Generated:
			return fmt.Errorf("%s.%s is a generated column: take it out of the SELECT", t.Name, f.Name)
		default:
			p.exact = p.exact && castsAsAssigned(f, column)
			p.columns = append(p.columns, f.Name)
		}
	}
	for _, name := range p.managed() {
		column := t.Column(name)
		if column == nil || column.TypeOID != pgtype.TimestamptzOID && column.TypeOID != pgtype.TimestampOID || column.Modifier >= 0 && column.Modifier < 6 || column.NotNull && name != validFrom {
			return fmt.Errorf("these settings need a column %s timestamptz in %s: add it in a migration", name, t.Name)
		}
	}
	if p.Step.Deletes == project.Mark {
		p.columns = append(p.columns, deletedAt) // as NULL, which clears the mark of a row that is back
	}
	for _, column := range t.Columns {
		if slices.Contains(p.columns, column.Name) || slices.Contains(p.managed(), column.Name) || column.Generated {
			continue
		}
		if p.InPlace == "" {
			p.InPlace = "the file does not fill " + column.Name
		}
	}
	if len(t.Children) > 0 {
		p.InPlace = t.Children[0].Child.String() + " refers to the table"
	}
	return nil
}

// compared are the columns in which a difference makes a row changed.
func (p *Plan) compared() []string {
	if p.Step.Layer != project.DWH {
		return p.columns
	}
	return slices.DeleteFunc(slices.Clone(p.columns), func(name string) bool {
		return slices.Contains(p.Step.Refs.Stamps, name) && !slices.Contains(p.Key, name)
	})
}

// Unstable names something in the file whose value can change while no input does.
func (p *Plan) Unstable() string {
	for _, name := range p.Step.Refs.Stamps {
		if slices.Contains(p.Key, name) {
			return "the time, in key column " + name
		}
	}
	if p.Delta != nil && p.Delta.Step.Refs.ClockFilters {
		return "the time, in the filter of " + p.Delta.Step.Name
	}
	return p.Inputs.Unstable
}

func (p *Plan) define() {
	s := p.Step
	parts := []string{s.File.Code.Canonical(), p.Mode, s.Deletes, s.Lookups, strings.Join(p.Key, ",")}
	for _, f := range p.fields {
		from := min(f.DataTypeOID, 16384) // a restore renumbers the types above the built-in ones
		parts = append(parts, fmt.Sprint(f.Name, " ", from, " ", p.Table.Column(f.Name).Bare))
	}
	for _, shape := range p.staged {
		parts = append(parts, shape.Step.Spelling())
	}
	if s.Layer == project.Marts { // a dwh table has a state for each set of values instead
		parts = append(parts, p.Params.Only(s.Params).String())
	}
	var derivation []string
	for _, name := range p.traced {
		if e := p.scans[0].exprs[name]; e.plain {
			derivation = append(derivation, e.columns[0])
		} else if len(e.columns) > 0 {
			derivation = append(derivation, e.sql)
		}
	}
	p.Definition = sqltext.Digest(append(parts, strings.Join(s.Siblings, ","))...) + "/" + sqltext.Digest(derivation...)
}

// Rekeys reports whether the key comes from staging in another way than under an earlier Definition.
func (p *Plan) Rekeys(earlier string) bool {
	_, before, known := strings.Cut(earlier, "/")
	return known && !strings.HasSuffix(p.Definition, "/"+before)
}
