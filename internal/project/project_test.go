package project

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const minimal = "name = \"p\"\n[warehouse]\nurl = \"embedded:w\"\n[sources.s]\nurl = \"embedded:s\"\n"

// load writes files, given as path and text in turn, and reads them as a project.
func load(t *testing.T, files ...string) (*Project, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	files = append([]string{"config.toml", minimal}, files...)
	for i := 0; i < len(files); i += 2 {
		_ = os.MkdirAll(filepath.Dir(files[i]), 0o755)
		if err := os.WriteFile(files[i], []byte(files[i+1]), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return Load("config.toml")
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for name, save := range map[string]func(string) string{
		"BOM and CRLF": func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
		"UTF-16":       func(s string) string { s, _ = utf16.String(s); return s },
	} {
		p, err := load(t, "config.toml", save(strings.Replace(minimal, "embedded:w", "${A}${B:-é}$${C}", 1)), ".env", save("A='x\"\\y'\n"),
			"sql/Staging/sub/t.SQL", save("--@Cursor=\"at\" # why\n-- @tags = \"a\"\nSELECT 'a\nb';\n"))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		s := p.Steps[0]
		got := fmt.Sprintf("%s %s %s %s %q", p.Config.Warehouse.URL, s.Name, s.Cursor, s.Tags, s.File.Render().Text)
		if got != `x"\yé${C} staging.t at [a] "SELECT 'a\nb'"` {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestFaultsSayWhereAndWhat(t *testing.T) {
	for _, c := range [][3]string{
		{"config.toml", minimal + "parallel_ = 2", `config.toml:6: unknown key "sources.s.parallel_" (did you mean "parallel"?)`},
		{"config.toml", minimal + "[job.n]\nschedule = \"x\"", `config.toml:6: unknown key "job" (did you mean "jobs"?)`},
		{"config.toml", minimal + `seed = "${NIGHTLOAD_UNSET}"`, "config.toml:6: NIGHTLOAD_UNSET is not set"},
		{"config.toml", minimal + `parallel = "2"`, "config.toml:6: sources.s.parallel: expected a value of type integer"},
		{"config.toml", minimal + `wait = "soon"`, `config.toml:6: sources.s.wait: "soon" is not a length of time`},
		{"config.toml", "a = " + strings.Repeat("[", 1e5), "nested more than 50 deep"},
		{"sql/staging/t.sql", "-- @cursr = \"a\"\nSELECT 1", `sql/staging/t.sql:1:1: unknown setting @cursr (did you mean "cursor"?)`},
		{"sql/staging/t.sql", "-- @cursor = a\nSELECT 1", "text goes in straight quotes"},
		{"sql/staging/t.sql", "-- @cursor: a\nSELECT 1", `write the setting as -- @cursor = "value"`},
		{"sql/staging/t.sql", "SELECT 1\n-- @cursor = \"a\"", "t.sql:2:1: @cursor must come before the SQL"},
		{"sql/staging/t.sql", "/* @cursor = \"a\" */ SELECT 1", "must be on a line of its own"},
		{"sql/staging/t.sql", "-- @source = \"z\"\nSELECT 1", `@source "z" is not in config.toml (known: s)`},
		{"sql/staging/t.sql", "SELECT 1; DROP TABLE x", "t.sql:1:11: a staging file must be one SELECT"},
		{"sql/dwh/t.sql", "WITH d AS (DELETE FROM x RETURNING *) SELECT * FROM d", "must be one SELECT that changes nothing"},
		{"sql/dwh/t.sql", "-- @cursor = \"a\"\nSELECT 1", "it belongs in sql/staging"},
		{"sql/dwh/t.sql", "-- @mode = \"replce\"\nSELECT 1", `(did you mean "replace"?)`},
		{"sql/dwh/t.sql", "SELECT '\xe9'", "not UTF-8"},
		{"sql/dwh/t.sql", "-- nothing", "holds no SQL"},
		{"sql/mart/t.sql", "SELECT 1", `sql/mart is not a layer (did you mean "marts"?)`},
	} {
		if _, err := load(t, c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%.80s\n got: %v\nwant: %s", c[1], err, c[2])
		}
	}
}

func TestSelect(t *testing.T) {
	p, err := load(t, "sql/staging/a.sql", "SELECT 1", "sql/dwh/a.sql", "-- @tags = [\"x\"]\nSELECT * FROM staging.a",
		"sql/marts/m.sql", "SELECT * FROM marts.z", "sql/marts/z.sql", "SELECT * FROM dwh.a", "sql/checks/c.sql", "SELECT * FROM marts.m")
	if err != nil {
		t.Fatal(err)
	}
	g, err := p.Graph(Links{})
	if err != nil {
		t.Fatal(err)
	}
	for pattern, want := range map[string]string{
		"dwh.a":             "staging.a dwh.a",
		"tag:x":             "staging.a dwh.a",
		"marts.*":           "marts.z marts.m checks.c",
		"+marts.z":          "staging.a dwh.a marts.z",
		"marts.z+":          "marts.z marts.m checks.c",
		"staging.a,MARTS.Z": "staging.a marts.z",
	} {
		steps, err := g.Select([]string{pattern})
		if got := strings.Join(StepNames(steps), " "); got != want {
			t.Errorf("%s: got %s (%v), want %s", pattern, got, err, want)
		}
	}
}

func FuzzHeader(f *testing.F) {
	f.Add("-- @cursor = \"a\"\n-- @lookback = \"1h30m\"\n-- @tags = [\"x\"]\nSELECT :'since'")
	f.Add("-- @mode = 'history'\n-- @key = [\"a\"]\n-- @timeout = \"1d\"\nBEGIN; DELETE FROM t; COMMIT")
	config := &Config{Sources: map[string]*Source{"s": {}}}
	f.Fuzz(func(t *testing.T, text string) {
		for _, layer := range Layers {
			step, err := NewStep(layer, "t", "t.sql", text, config)
			if err != nil && !strings.HasPrefix(err.Error(), "t.sql") {
				t.Fatalf("the error has no place: %v", err)
			}
			if err == nil && (step.Mode == "" || step.Timeout.Duration < 0 || len(step.File.Code) == 0 ||
				layer != Staging && step.IsDelta()) {
				t.Fatalf("accepted as %+v", step.Settings)
			}
		}
	})
}
