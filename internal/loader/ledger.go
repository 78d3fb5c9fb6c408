package loader

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/source/files"
	"nightload/internal/warehouse"
)

// ledger is a table's watermark for files: how those there now compare with those that it has loaded.
type ledger struct {
	shape   *source.Shape
	changed []source.File // new, or with other content
	touched []source.File // the same content under a new stamp
	gone    []source.File // loaded, and no longer there; in order
	again   []string      // the names of the changed files that were loaded before
}

func (t *target) readLedger(ctx context.Context, c *pg.Conn, shape *source.Shape) (*ledger, error) {
	stored, err := t.state.Files(ctx, c)
	if err != nil {
		return nil, err
	}
	src, err := t.r.source(ctx, shape.Step.Source)
	if err != nil {
		return nil, err
	}
	loaded := map[string]source.File{}
	for _, f := range stored {
		loaded[f.Name] = f
	}
	l := &ledger{shape: shape}
	for _, f := range shape.Files {
		was, known := loaded[f.Name]
		delete(loaded, f.Name)
		if known && was.Size == f.Size {
			if f.Stamp != "" && was.Stamp == f.Stamp {
				continue
			}
			same := f
			if same.Digest, err = src.(*files.Source).Digest(ctx, f); err != nil {
				return nil, err
			} else if same.Digest == was.Digest {
				l.touched = append(l.touched, same)
				continue
			}
		}
		if l.changed = append(l.changed, f); known {
			l.again = append(l.again, f.Name)
		}
	}
	l.gone = slices.Collect(maps.Values(loaded))
	source.SortFiles(l.gone)
	return l, nil
}

// news reports whether anything has happened to the files that could change the step's table.
func (l *ledger) news(step *project.Step) bool {
	return len(l.changed) > 0 || len(l.gone) > 0 && forgetsFiles(step)
}

// forgetsFiles reports whether a file's rows leave the table with the file.
func forgetsFiles(step *project.Step) bool {
	return step.Deletes != project.Keep || step.Mode == project.Replace
}

// need is the changed files. A late file must not undo those after it: unless
// the table shows which version it holds, they are read again with it.
func (l *ledger) need(t *target) need {
	idle := !l.news(t.step) && t.state.TableVersion == t.version.Writes // so even a whole read would change nothing
	switch {
	case !idle && t.plan != nil && t.plan.NeedsWhole != "":
		return need{why: t.plan.NeedsWhole}
	case len(l.again)+len(l.gone) > 0 && t.step.Deletes != project.Keep:
		return need{why: "a file was replaced or removed"}
	}
	n := need{window: source.Window{Files: append([]source.File{}, l.changed...)}}
	if len(l.changed) == 0 || t.plan == nil {
		return n
	}
	if replaces, shows := t.plan.TracksVersions(); !replaces || shows {
		return n
	}
	if l.shape.Cursor != nil {
		return need{why: "the newest version of a row may be in any file, and the table does not keep " + l.shape.Cursor.Column}
	}
	if len(l.again) > 0 && len(l.gone) == 0 {
		return need{why: "a file was replaced, so a row's newest version may now be in an earlier one"}
	}
	first := l.changed[0]
	if n.window.Files = l.shape.Files[slices.Index(l.shape.Files, first):]; len(l.gone) > 0 && l.gone[len(l.gone)-1].Order() > first.Order() {
		n.doubt = t.step.Errorf("%s would change stored rows, but %s, which comes after it by name, was loaded and is gone, so it cannot be told which version is newer: "+
			`keep _file or a @cursor column in the table, or let the files that are there win with "nightload run --full"`, first.Name, l.gone[len(l.gone)-1].Name)
	}
	return n
}

// renamed lists the files that are gone, and that an extract holds under a new name.
func (l *ledger) renamed(e *warehouse.Extract) (names []string) {
	type delivery struct{ digest, written string }
	read := map[delivery]bool{}
	changed := map[string]bool{}
	for _, f := range l.changed {
		changed[f.Name] = true
	}
	for _, f := range e.Files {
		if changed[f.Name] && f.Written() != "" {
			read[delivery{f.Digest, f.Written()}] = true
		}
	}
	for _, f := range l.gone {
		if read[delivery{f.Digest, f.Written()}] {
			names = append(names, f.Name)
		}
	}
	return names
}

func (l *ledger) restamp(ctx context.Context, c *pg.Conn, t *target) error {
	if len(l.touched) == 0 {
		return nil
	}
	return t.state.SaveFiles(ctx, c, l.touched, false)
}

// save enters an extract's files, in the transaction that loads them.
func (l *ledger) save(ctx context.Context, c *pg.Conn, t *target, e *warehouse.Extract) error {
	s := &t.state
	afresh := e.Window.Whole() && (forgetsFiles(t.step) || t.r.Full || s.Watermark == "" || differs(s.Source, identity(l.shape)) || differs(s.TableLife, t.version.Life))
	s.Staging, s.Source, s.Watermark = l.shape.Step.Name, identity(l.shape), "no files"
	if n := len(l.shape.Files); n > 0 {
		s.Watermark = fmt.Sprintf("%s (file %d)", l.shape.Files[n-1].Name, n)
	}
	if err := s.Save(ctx, c); err != nil { // the ledger refers to it
		return err
	}
	if err := l.restamp(ctx, c, t); err != nil {
		return err
	}
	if err := s.ForgetFiles(ctx, c, l.renamed(e)); err != nil {
		return err
	}
	return s.SaveFiles(ctx, c, e.Files, afresh)
}
