package warehouse

import (
	"fmt"
	"slices"

	"nightload/internal/project"
	"nightload/internal/source"
)

// tracesIdentity reports whether a staging row's key names at most one stored row.
func (p *Plan) tracesIdentity() bool {
	return p.Identity != nil && source.Contains(p.Key, p.Identity) && len(p.traced) == len(p.Key)
}

// planDelta settles what the delta must hold, and how versions of a key are told apart.
func (p *Plan) planDelta(local []string, grouped bool) {
	unique := p.tracesIdentity()
	plainParts := slices.DeleteFunc(slices.Clone(local), func(name string) bool { return !p.scans[0].exprs[name].plain })
	by, _ := p.sourceColumns(plainParts)
	all, _ := p.sourceColumns(local)
	// Files and programs cannot be asked for the other rows of a key.
	const ungathered = "the rows of one key may be anywhere in the source"
	streamed := p.Delta.Step.Declares() && !slices.Contains(by, source.FileColumn)
	switch {
	case streamed && (!unique || grouped):
		p.NeedsWhole = ungathered
	case p.Delta.Step.Declares():
	case len(by) > 0 && !p.Delta.Unique(by):
		p.CompleteBy = by
	case len(by) > 0, unique && !grouped && p.Delta.Unique(all):
	default:
		p.NeedsWhole = fmt.Sprintf("the key is computed, so the source cannot be asked for all rows of one; compute it in %s instead", p.Delta.Step.File.Path)
	}
	p.KeysShowDeletes = p.driven
	if !unique || grouped || p.oneRowPerKey {
		return
	}
	for _, name := range p.Key {
		if e := p.scans[0].exprs[name]; len(e.columns) > 0 {
			p.versionsBy = append(p.versionsBy, e.sql)
		}
	}
	// Rows that the source keys apart by a column that the file tests, such as a
	// language, are siblings. By any other, such as a serial number, they are versions.
	columns, _ := p.sourceColumns(p.Key)
	siblings := slices.Clone(p.Step.Siblings)
	for _, sourceKey := range slices.Concat(p.Delta.Uniques, p.Delta.Declared) {
		if !source.Contains(sourceKey, columns) && !slices.Equal(sourceKey, []string{p.Delta.VersionColumn()}) {
			continue
		}
		p.versioned = p.versioned || source.Contains(columns, sourceKey)
		for _, name := range sourceKey {
			if tested := name != p.Delta.VersionColumn() && slices.Contains(p.tested, name); !slices.Contains(columns, name) && !tested {
				p.versioned = true
			} else if tested && p.Step.Siblings == nil {
				siblings = append(siblings, name)
			}
		}
	}
	for _, name := range siblings {
		p.versionsBy = append(p.versionsBy, columnExpr(name).sql)
	}
	if p.Step.Siblings == nil && !p.versioned {
		p.doubtful = slices.DeleteFunc(slices.Clone(p.selected), func(name string) bool { return slices.Contains(siblings, name) || slices.Contains(columns, name) })
	}
	if streamed && len(siblings)+len(p.doubtful) > 0 {
		p.NeedsWhole = ungathered
	}
}

// TracksVersions reports whether a later file's row replaces an earlier one's,
// and whether the table itself shows which version it holds.
func (p *Plan) TracksVersions() (replaces, shows bool) {
	columns, _ := p.sourceColumns(p.traced)
	return p.versionsBy != nil && !slices.Contains(columns, source.FileColumn), p.version != "" && p.Step.Deletes == project.Keep
}
