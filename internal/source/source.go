// Package source says what every kind of source provides: a step's rows as a
// COPY stream. Its subpackages are the kinds. None of them knows the warehouse.
package source

import (
	"context"
	"io"
	"math/big"
	"slices"
	"time"

	"nightload/internal/project"
)

// Source is one of a project's [sources], for the length of one run. Its
// methods may be called at once from several goroutines.
type Source interface {
	// Describe finds the shape of a staging step's rows without reading them.
	Describe(ctx context.Context, step *project.Step, params project.Params) (*Shape, error)
	// Extract writes the requested rows in the shape's COPY format.
	Extract(ctx context.Context, req Request, w io.Writer) (Outcome, error)
	// Release lets go of any snapshot; a later extract takes a new one.
	Release()
	Close()
}

// Options configure a database source.
type Options struct {
	Parallel int
	// Wait is how long a snapshot waits for the transactions that are open.
	Wait        time.Duration
	LockTimeout time.Duration
}

// Column is a column of a staging table.
type Column struct {
	Name string
	Type string // as PostgreSQL spells it
	// Expr, with %s for the column, reads it from the source as Type. Empty: as it is.
	Expr string
}

// Shape describes a staging step's rows.
type Shape struct {
	Step    *project.Step
	Params  project.Params
	Columns []Column
	Format  string  // the options of the COPY that reads the stream
	Cursor  *Cursor // nil when every read is whole
	// Uniques are sets of columns that no two rows share, the primary key first.
	Uniques [][]string
	// Exhaustive is set when the rows are one table's, so that Uniques are all there are.
	Exhaustive bool
	// Identity changes when the rows come from somewhere else, and a watermark means nothing.
	Identity string
}

// Names lists the columns' names.
func (s *Shape) Names() []string {
	names := make([]string, len(s.Columns))
	for i, c := range s.Columns {
		names[i] = c.Name
	}
	return names
}

// Unique reports whether no two rows can agree in all these columns.
func (s *Shape) Unique(columns []string) bool {
	return slices.ContainsFunc(s.Uniques, func(unique []string) bool { return Contains(columns, unique) })
}

// Contains reports whether all includes every one of some.
func Contains(all, some []string) bool {
	return !slices.ContainsFunc(some, func(name string) bool { return !slices.Contains(all, name) })
}

// Window is the rows whose value in a column lies in [From, To). The zero Window is every row.
type Window struct {
	By       *Cursor
	From, To *big.Rat // without To, the rows with no value are in the window too
}

// Whole reports whether the window is every row.
func (w Window) Whole() bool { return w.From == nil }

// Request asks for rows.
type Request struct {
	Shape  *Shape
	Window Window
	// CompleteBy adds every row that agrees in these columns with a row in the window.
	CompleteBy []string
	// Only limits the columns; nil is all.
	Only []string
}

// Columns are the columns that the stream holds.
func (r Request) Columns() []Column {
	return slices.DeleteFunc(slices.Clone(r.Shape.Columns), func(c Column) bool { return r.Only != nil && !slices.Contains(r.Only, c.Name) })
}

// SetsWatermark reports whether the outcome needs a Ceiling.
func (r Request) SetsWatermark() bool {
	return r.Shape.Cursor != nil && r.Window.To == nil && r.Only == nil
}

// Outcome is what an extract found.
type Outcome struct {
	Rows int64
	// Ceiling is the greatest cursor value that may become the watermark: a row
	// committed from now on, by anything but Open, lies above it or within the
	// lookback. Nil allows none.
	Ceiling *big.Rat
	// Open names the transactions that began before the ceiling and were still going.
	Open []string
	// Ended reports whether an earlier extract's Open had all ended before this one. It may be nil.
	Ended func(open []string) bool
	// Notes go to the step's detail.
	Notes map[string]any
}
