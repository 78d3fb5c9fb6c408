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
	shape    *source.Shape
	changed  []source.File // new, or with other content
	touched  []source.File // the same content under a new stamp
	gone     []source.File // loaded, and no longer there
	lastGone string        // the last by name of the loaded files that are no longer there
	replaced bool          // a loaded file is changed or gone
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
		l.changed, l.replaced = append(l.changed, f), l.replaced || known
	}
	if l.gone = slices.SortedFunc(maps.Values(loaded), source.CompareFiles); len(l.gone) > 0 {
		l.lastGone, l.replaced = l.gone[len(l.gone)-1].Name, true
	}
	return l, nil
}

// news reports whether anything has happened to the files that could change the step's table.
func (l *ledger) news(step *project.Step) bool {
	return len(l.changed) > 0 || l.lastGone != "" && forgetsFiles(step)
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
	case l.replaced && t.step.Deletes != project.Keep:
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
	if l.replaced && l.lastGone == "" {
		return need{why: "a file was replaced, so a row's newest version may now be in an earlier one"}
	}
	first := l.changed[0]
	if n.window.Files = l.shape.Files[slices.Index(l.shape.Files, first):]; source.CompareFiles(source.File{Name: l.lastGone}, first) > 0 {
		n.doubt = t.step.Errorf("%s would change stored rows, but %s, which comes after it by name, was loaded and is gone, so it cannot be told which version is newer: "+
			`keep _file or a @cursor column in the table, or let the files that are there win with "nightload run --full"`, first.Name, l.lastGone)
	}
	return n
}

// renamed lists the files that are gone, and that an extract holds under another name.
func (l *ledger) renamed(e *warehouse.Extract) (names []string) {
	type delivery struct{ digest, written string }
	read := map[delivery]bool{}
	for _, f := range e.Files {
		read[delivery{f.Digest, f.Written()}] = f.Written() != ""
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
	return s.SaveFiles(ctx, c, e.Files, afresh)
}
