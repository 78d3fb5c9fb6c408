package loader

import (
	"context"
	"fmt"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
	"nightload/internal/warehouse"
)

// sampleRows is how much of each staging step a preview of its reader is based on.
const sampleRows = 1000

// Preview is a step's first rows. Nil is NULL.
type Preview struct {
	Columns []string    `json:"columns"`
	Rows    [][]*string `json:"rows"`
	Note    string      `json:"note,omitempty"`
}

// Preview shows what a step gives, reading its sources afresh. It writes nothing.
func (l *Loader) Preview(ctx context.Context, req *Request, step *project.Step, limit int64) (*Preview, error) {
	if step.Script {
		return nil, project.Invalid(step.Errorf("a script has no rows to show"))
	}
	p := &Preview{}
	_, err := l.trial(ctx, req, func(r *run, c *pg.Conn) error {
		staged, take := r.graph.Staged(step), max(limit, sampleRows)
		if step.Layer == project.Staging {
			staged, take = []*project.Step{step}, limit
		} else if len(staged) > 0 {
			p.Note = fmt.Sprintf("from at most the first %d rows of %s", take, strings.Join(project.StepNames(staged), " and "))
		}
		// Marts that it reads may not be built yet.
		earlier, _ := r.graph.Select([]string{"+" + step.Name})
		for _, s := range earlier {
			if table, _ := warehouse.LoadTable(ctx, c, s.Table); table == nil && s != step && s.Layer == project.Marts && !s.Script {
				_ = c.Attempt(ctx, true, func() error { return warehouse.ShapeMart(ctx, c, s, r.params) })
			}
		}
		instead := map[sqltext.Name]string{}
		for _, s := range staged {
			shape, err := r.describe(ctx, c, s)
			if err == nil {
				instead[s.Table], err = warehouse.Sample(ctx, c, shape, r.sources[s.Source].Extract, take)
			}
			if err != nil {
				return err
			}
		}
		var err error
		p.Columns, p.Rows, err = warehouse.Preview(ctx, c, step, r.params, instead, limit)
		return err
	})
	return p, err
}
