package incremental

import (
	"cmp"
	"slices"

	"nightload/internal/analyze"
)

// bestRouting chooses, among some columns of a node, the key that most leaves lead to, and
// then the one with most values. It returns nil if no leaf leads to any.
func (t *tree) bestRouting(rel analyze.Rel, keys []*analyze.Column) *routing {
	o := t.originsIn(rel)
	var found []*routing
	for _, key := range keys {
		if !t.typeOf(key).comparable() {
			continue
		}
		if r := routeWith(o, rel, key); r.values > 0 {
			found = append(found, r)
		}
	}
	if len(found) == 0 {
		return nil
	}
	return slices.MinFunc(found, func(a, b *routing) int {
		return cmp.Or(len(a.blocked)-len(b.blocked), cmp.Compare(b.values, a.values), a.totalHops()-b.totalHops())
	})
}

// nearestRouting is a routing that names what is in the way, for a node that has no key.
func (t *tree) nearestRouting(rel analyze.Rel) *routing {
	r := &routing{origins: t.originsIn(rel), of: map[analyze.Rel]*route{}, blocked: map[analyze.Rel]string{}, strays: map[analyze.Rel]bool{}}
	var leads []lead
	for _, column := range rel.Columns() {
		leads = append(leads, lead{expr: analyze.Ref(column)})
	}
	r.visit(rel, descent{leads: leads})
	return r
}

// blockedByStore reports whether the stage reads a store that does not lead to its key, such as a grand
// total. That changes with most loads, so the stage will mostly be evaluated in full.
func (r *routing) blockedByStore() bool {
	for leaf := range r.blocked {
		if _, ok := leaf.(*stored); ok {
			return true
		}
	}
	return false
}

func (r *routing) totalHops() (hops int) {
	for _, to := range r.of {
		hops += to.hops()
	}
	return hops
}

// Guesses at how good a key is, where statistics do not say.
const (
	unknownValues = 10   // in a column
	computedShare = 0.01 // of its column's values that an expression keeps
	scanShare     = 1e-4 // of its worth that a key keeps if no index finds its rows
)

// valuesOf estimates how finely an expression divides a leaf's rows. It counts for far less if they could only be found by a scan.
func (t *tree) valuesOf(leaf analyze.Rel, e *analyze.Expr) (values float64) {
	column := e.Uncast().Column
	if column == nil {
		for _, c := range e.Columns() {
			values = max(values, t.distinct(leaf, c)*computedShare*scanShare)
		}
		return values
	}
	scan, ok := leaf.(*analyze.Scan)
	if ok && !t.equated[column] && !slices.Contains(t.statistics[scan.Table.Name.String()].Indexed, column.Name) {
		return t.distinct(leaf, column) * scanShare
	}
	return t.distinct(leaf, column)
}

// distinct estimates how many values a column of a leaf has.
func (t *tree) distinct(leaf analyze.Rel, column *analyze.Column) float64 {
	scan, ok := leaf.(*analyze.Scan)
	if !ok {
		below, e := t.originsIn(leaf.(*stored).stage.rel).of(analyze.Ref(column))
		if below == nil {
			return 1
		}
		if e.Column == nil {
			return max(t.distinct(below, e.Columns()[0])*computedShare, 2)
		}
		return t.distinct(below, e.Column)
	}
	statistics := t.statistics[scan.Table.Name.String()]
	if slices.ContainsFunc(scan.Table.Keys(), func(key []string) bool { return slices.Equal(key, []string{column.Name}) }) {
		return max(statistics.Rows, unknownValues) + 1
	}
	return cmp.Or(statistics.Distinct[column.Name], unknownValues)
}
