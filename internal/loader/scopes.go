package loader

import (
	"context"
	"maps"
	"slices"

	"nightload/internal/etl"
	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/warehouse"
)

// A dwh table has a state for each set of parameter values that it was loaded
// with. Values that choose rows, such as a region, share the table: each owns
// its rows. Values that only compute columns, such as a rate, take turns.

// owner spells the values that choose rows.
func (t *target) owner(params project.Params) string {
	var selective []string
	for _, s := range append(t.r.graph.Staged(t.step), t.step) {
		selective = append(selective, s.Refs.Selective...)
	}
	return params.Only(selective).String()
}

// shares reports whether another state's rows stay beside this one's.
func (t *target) shares(other etl.State) bool {
	sameNames := slices.Equal(slices.Sorted(maps.Keys(other.Params)), slices.Sorted(maps.Keys(t.state.Params)))
	return sameNames && t.owner(other.Params) != t.owner(t.state.Params)
}

func (t *target) owners() *warehouse.Owners {
	for _, other := range slices.Backward(t.others) {
		if t.shares(other) {
			return &warehouse.Owners{Current: t.owner(t.state.Params), Earlier: t.owner(other.Params)}
		}
	}
	return nil
}

// settleOthers returns the other states that this load has made wrong, corrected.
func (t *target) settleOthers(ctx context.Context, c *pg.Conn, result warehouse.Result) ([]*etl.State, error) {
	var changed []*etl.State
	overwrote := t.state.Watermark == "" && result.Updated+result.Removed > 0
	for _, other := range t.others {
		switch {
		case !t.shares(other):
			if err := other.Delete(ctx, c); err != nil {
				return nil, err
			}
		case t.r.chunk != nil && result.WasEmpty && other.HasRows:
			other.TableLife = emptied
			changed = append(changed, &other)
		case t.r.chunk == nil && (overwrote || result.WasEmpty && other.HasRows):
			other.Forget()
			changed = append(changed, &other)
		}
	}
	if len(t.others) > 0 && t.owners() == nil {
		return changed, c.Exec(ctx, "DELETE FROM etl.row_owner WHERE step = $1", t.step.Name)
	}
	return changed, nil
}

// emptied is a table life that no table has, so the next run refills the table.
const emptied = "emptied"
