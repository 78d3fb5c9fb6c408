package project

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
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
	Exports Layer = "exports"
)

// Layers lists every Layer in order.
var Layers = []Layer{Staging, DWH, Marts, Checks, Exports}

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
	// Kind is that of a staging step's source.
	Kind Kind
	// PlacesWindow is set when the file uses Since itself.
	PlacesWindow bool
}

// IsDelta reports whether the step's table holds only the rows that changed.
func (s *Step) IsDelta() bool { return s.Cursor != "" || s.Kind == Files }

// Declares reports whether the file is a CREATE TABLE for rows that come from files or a program.
func (s *Step) Declares() bool { return s.Kind == Files || s.Kind == Command }

// HasTable reports whether the step fills a table.
func (s *Step) HasTable() bool { return s.Layer != Checks && s.Layer != Exports }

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
	if _, err := s.Path(params); err != nil {
		return err
	}
	_, err := s.File.Bind(all)
	return err
}

// NewStep reads a step from its text.
func NewStep(layer Layer, name, path, text string, config *Config) (*Step, error) {
	file, err := dialectOf(layer, text, config).Parse(path, text)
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
	for _, m := range pathParam.FindAllStringSubmatch(s.Files+" "+s.FileName, -1) {
		s.Params, s.Refs.Selective = append(s.Params, strings.Trim(m[1], "'")), append(s.Refs.Selective, strings.Trim(m[1], "'"))
	}
	if err := errors.Join(s.checkSettings(), s.findSource(config)); err != nil {
		return nil, err
	}
	if s.Kind == Command { // a program is given every parameter
		s.Params = []string{AllParams}
		s.Refs.Selective = s.Params
	}
	if err := errors.Join(s.checkFileSettings(), s.splitChanges()); err != nil {
		return nil, err
	}
	return s, s.checkShape()
}

var sourceSetting = regexp.MustCompile(`(?im)^\s*--+\s*@source\s*=\s*["']([^"']*)`)

// dialectOf peeks at @source, since a file cannot be lexed before its dialect is known.
func dialectOf(layer Layer, text string, config *Config) sqltext.Dialect {
	m := sourceSetting.FindStringSubmatch(text)
	for name, s := range config.Sources {
		if layer == Staging && (m != nil && strings.EqualFold(m[1], name) || len(config.Sources) == 1) {
			return map[Kind]sqltext.Dialect{MySQL: sqltext.MySQL, SQLite: sqltext.SQLite}[s.Kind()]
		}
	}
	return sqltext.Postgres
}

func (s *Step) checkShape() error {
	f := s.File
	switch {
	case len(s.Table.Name) > 63:
		return s.Errorf("the name is longer than PostgreSQL's 63 bytes: shorten it")
	case len(f.Code) == 0:
		return s.Errorf("the file holds no SQL")
	case s.Declares():
		if _, ok := s.Declaration(); !ok {
			return f.Errorf(f.Code[0].Pos, "rows from files or a program need their columns declared, and nothing else: CREATE TABLE %s (name type, ...)", s.Name)
		}
		return nil
	case f.IsSelect():
		return nil
	case s.Layer != Marts:
		at := f.Code[0]
		if statements := f.Code.Split(";"); len(statements) > 1 {
			at = statements[1][0]
		}
		return f.Errorf(at.Pos, "a %s file must be one SELECT that changes nothing; scripts belong in sql/marts", s.Layer)
	}
	if s.Script = true; len(s.Key) > 0 {
		return s.Errorf("@key and @changes apply only to a mart that is one SELECT")
	}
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

func (s *Step) checkSettings() error {
	switch {
	case s.Lookback != nil && s.Cursor == "":
		return s.Errorf("@lookback needs @cursor")
	case s.Layer == Staging && s.Cursor == "" && slices.Contains(s.Params, Since):
		return s.Errorf(`:'since' needs @cursor, to name the column that the watermark is taken from`)
	case s.Mode == Replace && s.Deletes != Keep:
		return s.Errorf(`@mode = "replace" already removes the rows that are gone: remove @deletes`)
	case s.Mode == Replace && s.Lookups == AsLoaded:
		return s.Errorf(`@mode = "replace" rewrites every row, so @lookups = "as_loaded" cannot hold: remove one`)
	case len(s.Changes) > 0 && len(s.Key) == 0:
		return s.Errorf(`@changes needs @key, the mart's columns that it gives, as in -- @key = ["customer_id"]`)
	}
	return nil
}

// splitChanges makes each entry of @changes one expression per key column, over nothing but the changed row.
func (s *Step) splitChanges() error {
	for table, given := range s.Changes {
		text := strings.Join(given, ", ")
		tokens, comments, err := sqltext.Lex(text)
		refs := sqltext.Scan(tokens)
		if err != nil || len(comments)+len(refs.Tables) > 0 || refs.Clock != "" || slices.ContainsFunc(tokens, func(t sqltext.Token) bool { return t.Is(";", "select") || t.Kind == sqltext.Param }) {
			return s.Errorf("@changes: %q must be an expression of a row of %s alone, without subqueries, parameters or the clock", text, table)
		}
		s.Changes[table] = nil
		for _, part := range tokens.Split(",") {
			s.Changes[table] = append(s.Changes[table], text[part[0].Pos:part[len(part)-1].End()])
		}
		if len(s.Changes[table]) != len(s.Key) {
			return s.Errorf("@changes: give %s one expression for each of the %d columns of @key", table, len(s.Key))
		}
	}
	return nil
}

// findSource resolves a staging step's @source, or an export's @to.
func (s *Step) findSource(config *Config) error {
	setting, typed := "@source", &s.Source
	if s.Layer == Exports {
		setting, typed = "@to", &s.To
	} else if s.Layer != Staging {
		return nil
	}
	sources := slices.DeleteFunc(slices.Sorted(maps.Keys(config.Sources)), func(name string) bool {
		return s.Layer == Exports && config.Sources[name].Kind() != Files
	})
	switch name, known := Resolve(*typed, sources); {
	case known:
		*typed = name
	case len(sources) == 0 && s.Layer == Exports:
		return s.Errorf("config.toml has nowhere to write to: add [sources.NAME] with a file:, s3:// or sftp:// url")
	case *typed != "":
		return s.Errorf("%s %q is not in config.toml%s", setting, *typed, suggest.OrList(*typed, sources))
	case len(sources) == 0:
		return s.Errorf("config.toml has no source to read: add [sources.NAME] with a url")
	case len(sources) > 1 || s.Layer == Exports:
		return s.Errorf(`say which of the sources (%s) with -- %s = "%s"`, strings.Join(sources, ", "), setting, sources[0])
	default:
		*typed = sources[0]
	}
	if s.Layer == Staging {
		s.Kind = config.Sources[s.Source].Kind()
	}
	return nil
}
