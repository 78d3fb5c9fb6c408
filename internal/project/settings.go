package project

import (
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"nightload/internal/sqltext"
	"nightload/internal/suggest"
)

// Settings are a file's "-- @name = value" comments. The tag "in" lists the
// layers that take a setting; "of" lists its values, the default first.
type Settings struct {
	Tags    Names    `toml:"tags"`
	After   Names    `toml:"after"`
	Timeout Duration `toml:"timeout"` // 0: no limit

	Source   string `toml:"source" in:"staging"`
	Cursor   string `toml:"cursor" in:"staging"`   // empty: read everything
	Lookback *Span  `toml:"lookback" in:"staging"` // nil: an hour for timestamps, else none
	Clean    bool   `toml:"clean" in:"staging"`

	// Files is a pattern within the source. Format is csv, jsonl, json, lines, parquet, xlsx or sqlite; empty goes by the extension.
	Files  string `toml:"files" in:"staging"`
	Format string `toml:"format" in:"staging exports"`
	// How the files are spelt. What is empty is found from the files.
	Encoding   string  `toml:"encoding" in:"staging"`
	Delimiter  string  `toml:"delimiter" in:"staging exports"`
	Header     *bool   `toml:"header" in:"staging"`
	Quotes     *bool   `toml:"quotes" in:"staging"` // false: a quote is a character like any other
	Null       *string `toml:"null" in:"staging"`
	Sheet      string  `toml:"sheet" in:"staging"`
	DateOrder  string  `toml:"date_order" in:"staging" of:"auto dmy mdy ymd"`
	Decimal    string  `toml:"decimal" in:"staging" of:"auto . ,"`
	MaxRejects int     `toml:"max_rejects" in:"staging"`

	To       string `toml:"to" in:"exports"`
	FileName string `toml:"file" in:"exports"`
	// Exact leaves text that a spreadsheet would take for a formula as it is.
	Exact bool `toml:"exact" in:"exports"`

	Key          Names  `toml:"key" in:"dwh marts"`
	Siblings     Names  `toml:"siblings" in:"dwh"` // nil: as the source's keys say
	Mode         string `toml:"mode" in:"dwh" of:"merge replace history"`
	Deletes      string `toml:"deletes" in:"dwh" of:"keep remove mark"`
	Indexes      string `toml:"indexes" in:"dwh" of:"auto drop keep"`
	Partition    string `toml:"partition" in:"dwh" of:"none day week month year"`
	OnEdit       string `toml:"on_edit" in:"dwh" of:"reload keep"`
	Lookups      string `toml:"lookups" in:"dwh" of:"follow as_loaded"`
	AllowRemoval bool   `toml:"allow_removal" in:"dwh"`

	// Changes maps an input table to the expressions that give a changed row's Key.
	Changes map[string]Names `toml:"changes" in:"marts"`

	Severity string `toml:"severity" in:"checks" of:"error warn"`
}

// The values of settings that code tells apart.
const (
	Merge    = "merge"
	Replace  = "replace"
	History  = "history"
	Keep     = "keep"
	Remove   = "remove"
	Mark     = "mark"
	Drop     = "drop"
	AsLoaded = "as_loaded"
	Warn     = "warn"
	Auto     = "auto"
)

var (
	settingLine  = regexp.MustCompile(`^--+[\s\pZ]*@[\s\pZ]*(\w+)[\s\pZ]*(=?)`)
	blockSetting = regexp.MustCompile(`(?m)^[\s/*]*@(\w+)\s*=`)
)

// readSettings reads the header of a file in the given layer.
func readSettings(f *sqltext.File, layer Layer) (Settings, error) {
	var s Settings
	var errs []error
	t := reflect.TypeOf(s)
	seen := map[string]bool{}
	for _, c := range f.Comments {
		if len(errs) == 20 {
			break
		}
		fail := func(format string, args ...any) { errs = append(errs, f.Errorf(c.Pos, format, args...)) }
		m := settingLine.FindStringSubmatch(c.Text)
		if m == nil {
			if m = blockSetting.FindStringSubmatch(c.Text); m != nil && slices.Contains(tomlKeys(t), m[1]) {
				fail("@%s must be on a line of its own that starts with --", m[1])
			}
			continue
		}
		name := strings.ToLower(m[1])
		field, known := tomlField(t, name)
		switch layers := field.Tag.Get("in"); {
		case !known && m[2] == "": // a remark such as "-- @todo split this"
		case !known:
			fail("unknown setting @%s%s", m[1], suggest.OrList(name, tomlKeys(t)))
		case m[2] == "":
			fail(`write the setting as -- @%s = "value"`, name)
		case c.Pos > f.Code.At(0).Pos && len(f.Code) > 0:
			fail("@%s must come before the SQL: move it to the top of the file", name)
		case layers != "" && !slices.Contains(strings.Fields(layers), string(layer)):
			fail("@%s does not apply to %s files: it belongs in sql/%s", name, layer, strings.ReplaceAll(layers, " ", " or sql/"))
		case seen[name]:
			fail("@%s is set twice", name)
		default:
			seen[name] = true
			if _, fault := decodeTOML(name+" = "+strings.TrimSpace(c.Text[len(m[0]):]), &s); fault != nil {
				fail("@%s: %s", name, fault.msg)
			} else if choices := strings.Fields(field.Tag.Get("of")); len(choices) > 0 {
				value := reflect.ValueOf(&s).Elem().FieldByIndex(field.Index)
				if value.SetString(strings.ToLower(value.String())); !slices.Contains(choices, value.String()) {
					fail("@%s cannot be %q%s", name, value.String(), suggest.OrList(value.String(), choices))
				}
			}
		}
	}
	for _, field := range reflect.VisibleFields(t) {
		if choices := strings.Fields(field.Tag.Get("of")); len(choices) > 0 && !seen[field.Tag.Get("toml")] {
			reflect.ValueOf(&s).Elem().FieldByIndex(field.Index).SetString(choices[0])
		}
	}
	return s, errors.Join(errs...)
}
