package warehouse

import (
	"context"
	"slices"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
)

// Wanted is what a dwh file needs of its table.
type Wanted struct {
	Columns    []source.Column
	Key, Index []string // for a new table: its primary key, or else what to index
	// Have is nil if there is no table. Unfilled are its columns that neither the file nor a default fills.
	Have     []source.Column
	Unfilled []string
}

// Want compares what a dwh file gives with its table.
func Want(ctx context.Context, c *pg.Conn, step *project.Step, params project.Params, staged []*source.Shape) (w Wanted, err error) {
	if _, w.Columns, err = ResultColumns(ctx, c, step, params); err != nil {
		return w, err
	}
	p := &Plan{Step: step, Mode: step.Mode, staged: staged}
	if _, p.fields, err = Describe(ctx, c, step, params); err != nil {
		return w, err
	}
	table, err := LoadTable(ctx, c, step.Table)
	if err != nil {
		return w, err
	}
	for _, name := range p.managed() {
		if table == nil || table.Column(name) == nil {
			w.Columns = append(w.Columns, source.Column{Name: name, Type: "timestamp with time zone"})
		}
	}
	if err := p.findOrigins(ctx, c); err != nil {
		return w, err
	}
	if table != nil {
		for i, column := range w.Columns { // MySQL's lengths do not reach staging, so their absence asks for nothing wider
			have := table.Column(column.Name)
			if o, passed := p.origins[column.Name]; passed && have != nil && p.shape(o.table).Step.Kind == project.MySQL &&
				(column.Type == "text" && have.IsText || strings.HasPrefix(column.Type, "numeric") && have.Bare == "numeric") {
				w.Columns[i].Type = have.Type
			}
		}
		for _, column := range table.Columns {
			w.Have = append(w.Have, source.Column{Name: column.Name, Type: column.Type})
			if !column.Default && !slices.Contains(fieldNames(p.fields), column.Name) && !slices.Contains(p.managed(), column.Name) {
				w.Unfilled = append(w.Unfilled, column.Name)
			}
		}
		return w, nil
	}
	for _, shape := range staged { // the first source key that the file passes through
		for _, unique := range slices.Concat(shape.Uniques, shape.Declared) {
			key := slices.DeleteFunc(fieldNames(p.fields), func(name string) bool {
				return p.origins[name].table != shape.Step.Table || !slices.Contains(unique, p.origins[name].column)
			})
			if len(key) == len(unique) && w.Key == nil {
				w.Key = key
			}
		}
	}
	if len(step.Key) > 0 && !strings.EqualFold(strings.Join(step.Key, ","), strings.Join(w.Key, ",")) {
		if w.Key, w.Index = nil, step.Key; step.Mode == project.History {
			w.Key, w.Index = step.Key, nil
		}
	}
	if step.Mode == project.History && w.Key != nil {
		w.Key = append(slices.Clone(w.Key), validFrom)
	}
	return w, nil
}
