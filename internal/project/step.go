package project

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"nightload/internal/sqltext"
	"nightload/internal/suggest"
)

// Layer is a folder under sql/.
type Layer string

// The layers, in the order that data passes through them.
const (
	Staging Layer = "staging"
	DWH     Layer = "dwh"
	Marts   Layer = "marts"
	Checks  Layer = "checks"
)

// Layers lists every Layer in order.
var Layers = []Layer{Staging, DWH, Marts, Checks}

// The parameters with which a staging file places the cursor's window itself.
const (
	Since = "since"
	Until = "until"
)

// Step is one SQL file.
type Step struct {
	Name  string       // "dwh.orders"
	Table sqltext.Name // the same, as a table
	Layer Layer
	File  *sqltext.File
	Refs  sqltext.Refs
	Settings
	// Script is set for a mart that is anything but one SELECT.
	Script bool
	// Params are the parameters that the file can take, Since and Until aside.
	Params []string
	// PlacesWindow is set when the file uses Since itself.
	PlacesWindow bool
}

// IsDelta reports whether the step's table holds only the rows that changed.
func (s *Step) IsDelta() bool { return s.Cursor != "" }

// Errorf is an error about the step's file as a whole.
func (s *Step) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", s.File.Path, fmt.Errorf(format, args...))
}

// Query is the file's SQL with the parameters filled in and any edits made.
func (s *Step) Query(params Params, edits ...sqltext.Edit) (sqltext.Query, error) {
	bound, err := s.File.Bind(params)
	if err != nil {
		return sqltext.Query{}, err
	}
	return s.File.Render(slices.Concat(edits, bound)...), nil
}

// CheckParams reports a parameter that has no value, or one that does not fit.
func (s *Step) CheckParams(params Params) error {
	all := Params{}
	if s.IsDelta() {
		all[Since], all[Until] = "0", "0"
	}
	maps.Copy(all, params)
	_, err := s.File.Bind(all)
	return err
}

func newStep(layer Layer, name, path, text string, config *Config) (*Step, error) {
	file, err := sqltext.Parse(path, text)
	if err != nil {
		return nil, err
	}
	s := &Step{Table: sqltext.Name{Schema: string(layer), Name: name}, Layer: layer, File: file, Refs: sqltext.Scan(file.Code)}
	s.Name = s.Table.String()
	if s.Settings, err = readSettings(file, layer); err != nil {
		return nil, err
	}
	for _, t := range file.Params(func(string) bool { return true }) {
		if name := t.Name(); s.IsDelta() && (name == Since || name == Until) {
			s.PlacesWindow = s.PlacesWindow || name == Since
		} else if !slices.Contains(s.Params, name) {
			s.Params = append(s.Params, name)
		}
	}
	if err := s.checkShape(); err != nil {
		return nil, err
	}
	return s, s.checkSettings(config)
}

func (s *Step) checkShape() error {
	f := s.File
	switch {
	case len(s.Table.Name) > 63:
		return s.Errorf("the name is longer than PostgreSQL's 63 bytes: shorten it")
	case len(f.Code) == 0:
		return s.Errorf("the file holds no SQL")
	case f.IsSelect():
		return nil
	case s.Layer != Marts:
		at := f.Code[0]
		if statements := f.Code.Split(";"); len(statements) > 1 {
			at = statements[1][0]
		}
		return f.Errorf(at.Pos, "a %s file must be one SELECT that changes nothing; scripts belong in sql/marts", s.Layer)
	}
	s.Script = true
	statements := f.Code.Split(";")
	for i, statement := range statements {
		first := statement[0]
		switch {
		case first.Is(`\`):
			return f.Errorf(first.Pos, "psql's backslash commands cannot run here: use SQL, and --param for variables")
		case first.Is("commit", "rollback", "abort") && !statement.At(1).Is("to") && (i < len(statements)-1 || !first.Is("commit")):
			return f.Errorf(first.Pos, "a script runs in one transaction: remove this %s, or split the file in two", strings.ToUpper(first.Text))
		}
	}
	// A script may wrap itself in a transaction for psql's sake; the loader's own takes its place.
	if last := statements[len(statements)-1]; len(statements) > 1 && (last[0].Is("commit") || last[0].Is("end") && statements[0][0].Is("begin")) {
		f.Code = f.Code[:slices.Index(f.Code, last[0])]
	}
	return nil
}

func (s *Step) checkSettings(config *Config) error {
	switch {
	case s.Lookback != nil && s.Cursor == "":
		return s.Errorf("@lookback needs @cursor")
	case s.Layer == Staging && s.Cursor == "" && slices.Contains(s.Params, Since):
		return s.Errorf(`:'since' needs @cursor, to name the column that the watermark is taken from`)
	case s.Mode == Replace && s.Deletes != Keep:
		return s.Errorf(`@mode = "replace" already removes the rows that are gone: remove @deletes`)
	case s.Mode == Replace && s.Lookups == AsLoaded:
		return s.Errorf(`@mode = "replace" rewrites every row, so @lookups = "as_loaded" cannot hold: remove one`)
	case s.Script && len(s.Key) > 0:
		return s.Errorf("@key applies only to a mart that is one SELECT")
	case s.Layer != Staging:
		return nil
	}
	sources := slices.Sorted(maps.Keys(config.Sources))
	switch name, known := Resolve(s.Source, sources); {
	case known:
		s.Source = name
	case s.Source != "":
		return s.Errorf("@source %q is not in config.toml%s", s.Source, suggest.OrList(s.Source, sources))
	case len(sources) == 0:
		return s.Errorf("config.toml has no source to read: add [sources.NAME] with a url")
	case len(sources) > 1:
		return s.Errorf(`there are several sources (%s): say which with -- @source = "%s"`, strings.Join(sources, ", "), sources[0])
	default:
		s.Source = sources[0]
	}
	return nil
}
