package project

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"

	"nightload/internal/sqltext"
	"nightload/internal/suggest"
)

// The formats of files.
const (
	CSV       = "csv"
	JSONLines = "jsonl"
	JSON      = "json"
	Lines     = "lines"
	Parquet   = "parquet"
	XLSX      = "xlsx"
	Database  = "sqlite"
)

// MaxRejects bounds @max_rejects, as the rejected rows are held in memory.
const MaxRejects = 10_000

var (
	pathParam  = regexp.MustCompile(`:('[A-Za-z_]\w*'|[A-Za-z_]\w*)`)
	extensions = map[string]string{".csv": CSV, ".tsv": CSV, ".tab": CSV, ".txt": CSV, ".psv": CSV, ".jsonl": JSONLines, ".ndjson": JSONLines, ".json": JSON,
		".parquet": Parquet, ".xlsx": XLSX, ".xlsm": XLSX, ".sqlite": Database, ".sqlite3": Database, ".db": Database}
)

// FormatOf gives a file's compression (".gz", ".zst" or nothing) and its format, which is empty if it cannot be told.
func (s *Settings) FormatOf(name string) (format, compression string) {
	name = strings.ToLower(name)
	if ext := path.Ext(name); ext == ".gz" || ext == ".zst" {
		compression, name = ext, strings.TrimSuffix(name, ext)
	}
	if s.Format != "" {
		return s.Format, compression
	}
	return extensions[path.Ext(name)], compression
}

// Path is a staging step's @files or an export's @file, with the parameters filled in.
func (s *Step) Path(params Params) (string, error) {
	var err error
	filled := pathParam.ReplaceAllStringFunc(s.Files+s.FileName, func(match string) string {
		name := strings.Trim(match, ":'")
		value, ok := params[name]
		if !ok {
			err = s.Errorf("parameter %q has no value: pass --param %[1]s=VALUE, or set it under [params] in config.toml", name)
		} else if value == "" || value[0] == '.' || strings.ContainsAny(value, `/\*?[]{}`) {
			err = s.Errorf(`parameter %s is part of a file's name, so it cannot be empty, start with a dot, or hold / \ * ? [ ] { }`, name)
		}
		return value
	})
	return path.Clean(filled), err
}

// Declaration is the place of "CREATE TABLE name" in a file that is one such statement.
func (s *Step) Declaration() (sqltext.Edit, bool) {
	ts := s.File.Code
	open := slices.IndexFunc(ts, func(t sqltext.Token) bool { return t.Is("(") })
	if !ts[0].Is("create") || open < 3 || ts.Closing(open) != len(ts)-1 || !ts[1].Is("table") && !ts[2].Is("table") || ts[open-1].Is("as") {
		return sqltext.Edit{}, false
	}
	return sqltext.Edit{From: ts[0].Pos, To: ts[open].Pos}, true
}

// Spelling changes when a staging step could give other rows for the same source.
func (s *Step) Spelling() string {
	null := "none"
	if s.Null != nil {
		null = "'" + *s.Null
	}
	return fmt.Sprintln(s.File.Code.Canonical(), s.Clean, s.Files, s.Format, s.Encoding, s.Delimiter, s.Header == nil || *s.Header, s.Quotes == nil || *s.Quotes, null, s.Sheet, s.DateOrder, s.Decimal)
}

func (s *Step) checkFileSettings() error {
	formats := map[Kind][]string{Files: {CSV, JSONLines, JSON, Lines, Parquet, XLSX}, Command: {CSV, JSONLines, JSON, Lines}}[s.Kind]
	if s.Layer == Exports {
		formats = []string{CSV, JSONLines, Parquet, Database}
	}
	if s.Format = strings.ToLower(s.Format); s.Format == "tsv" {
		s.Format, s.Delimiter = CSV, "\t"
	}
	if s.Delimiter == `\t` {
		s.Delimiter = "\t"
	}
	_, unknownEncoding := htmlindex.Get(s.Encoding)
	exported, compression := s.FormatOf(s.FileName)
	name := path.Clean(s.Files + s.FileName)
	switch {
	case formats == nil && (s.Files+s.Format+s.Encoding+s.Delimiter+s.Sheet != "" || s.Header != nil || s.Quotes != nil || s.Null != nil || s.MaxRejects != 0):
		return s.Errorf("source %s is a database, so the settings for files do not apply", s.Source)
	case s.Kind == Files && s.Files == "":
		return s.Errorf(`say which files with a pattern, as in -- @files = "%s/*.csv"`, s.Table.Name)
	case s.Kind == Command && s.Files != "":
		return s.Errorf("source %s is a program, so @files does not apply", s.Source)
	case s.Kind == Files && s.Lookback != nil:
		return s.Errorf("files are tracked by name and content, so @lookback does not apply")
	case s.Layer == Exports && s.FileName == "":
		return s.Errorf(`say where it goes, as in -- @file = "%s.csv"`, s.Table.Name)
	case path.IsAbs(name) || name == ".." || strings.HasPrefix(name, "../"):
		return s.Errorf("%q must be a path inside the source's folder", name)
	case s.Format != "" && !slices.Contains(formats, s.Format):
		return s.Errorf("@format cannot be %q%s", s.Format, suggest.OrList(s.Format, formats))
	case s.Layer == Exports && !slices.Contains(formats, exported):
		return s.Errorf("the file's extension is not that of a format that can be written: set @format to one of %s", strings.Join(formats, ", "))
	case s.Layer == Exports && compression != "" && exported != CSV && exported != JSONLines:
		return s.Errorf("only CSV and JSON Lines can be written as %s", compression)
	case s.Encoding != "" && unknownEncoding != nil:
		return s.Errorf(`@encoding %q is not known: give a name such as "windows-1252", "latin1" or "shift_jis"`, s.Encoding)
	case len(s.Delimiter) > 1 || strings.ContainsAny(s.Delimiter, "\"\r\n"):
		return s.Errorf("@delimiter must be one ASCII character, and not a quote")
	case s.MaxRejects < 0 || s.MaxRejects > MaxRejects:
		return s.Errorf("@max_rejects must be from 0 to %d", MaxRejects)
	}
	return nil
}
