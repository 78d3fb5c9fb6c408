package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightload/internal/project"
	"nightload/internal/sqltext"
)

const (
	folder      = "migrations"
	maxFileSize = 256 << 20 // migrations may carry reference data
)

var (
	fileName   = regexp.MustCompile(`^([0-9]{1,18})_.+\.sql$`)
	annotation = regexp.MustCompile(`(?i)^--\s*\+goose\s+(up|down)\b`)
	nonWord    = regexp.MustCompile(`[^a-z0-9]+`)
)

// File is one migration.
type File struct {
	Version int64
	Name    string
	SQL     *sqltext.File
	up      sqltext.Tokens
	down    sqltext.Tokens
}

// checksum covers what was applied: comments, spacing and the Down section may change.
func (f *File) checksum() string { return sqltext.Digest(f.up.Canonical()) }

// ReadFiles reads a project's migrations in order. It refuses the misnamed
// files that goose would pass over in silence.
func ReadFiles(p *project.Project) ([]*File, error) {
	entries, err := os.ReadDir(p.Path(folder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []*File
	var errs []error
	for _, e := range entries {
		name, lower := e.Name(), strings.ToLower(e.Name())
		backup := strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") || strings.HasSuffix(lower, ".bak") || strings.HasSuffix(lower, ".orig")
		if e.IsDir() || backup || !strings.Contains(lower, ".sql") && (name[0] < '0' || name[0] > '9') {
			continue
		}
		f, err := readFile(p, name)
		if err != nil {
			errs = append(errs, err)
		} else if i := slices.IndexFunc(files, func(o *File) bool { return o.Version == f.Version }); i >= 0 {
			errs = append(errs, fmt.Errorf("%s: %s has the same number: renumber the one that is not applied yet", f.SQL.Path, files[i].Name))
		} else {
			files = append(files, f)
		}
	}
	slices.SortFunc(files, func(a, b *File) int { return cmp.Compare(a.Version, b.Version) })
	return files, project.Invalid(errors.Join(errs...))
}

func readFile(p *project.Project, name string) (*File, error) {
	path := folder + "/" + name
	f := &File{Name: name}
	if m := fileName.FindStringSubmatch(name); m != nil {
		f.Version, _ = strconv.ParseInt(m[1], 10, 64)
	}
	if f.Version == 0 {
		return nil, fmt.Errorf("%s: a migration's name is a number from 1 up, an underscore, words and .sql, as in 00002_add_orders.sql", path)
	}
	text, err := project.ReadText(p.Path(path), path, maxFileSize)
	if err != nil {
		return nil, err
	}
	if f.SQL, err = sqltext.Parse(path, text); err != nil {
		return nil, err
	}
	hasUp := false
	f.up = f.SQL.Code
	for _, c := range f.SQL.Comments {
		if m := annotation.FindStringSubmatch(c.Text); m != nil && strings.EqualFold(m[1], "up") {
			hasUp = true
		} else if m != nil {
			cut, _ := slices.BinarySearchFunc(f.SQL.Code, c.Pos, func(t sqltext.Token, pos int) int { return t.Pos - pos })
			f.up, f.down = f.SQL.Code[:cut], f.SQL.Code[cut:]
		}
	}
	for f.up.At(len(f.up) - 1).Is(";") {
		f.up = f.up[:len(f.up)-1]
	}
	if !hasUp {
		return nil, fmt.Errorf("%s: the file must start with the line -- +goose Up", path)
	}
	return f, nil
}

// Create writes the next migration and returns its path within the project.
func Create(p *project.Project, title, up, down string) (string, error) {
	files, err := ReadFiles(p)
	if err != nil {
		return "", err
	}
	slug := strings.Trim(nonWord.ReplaceAllString(strings.ToLower(title), "_"), "_")
	if slug == "" {
		return "", project.Invalid(errors.New("a migration's name needs a letter or digit"))
	}
	next := int64(1)
	if len(files) > 0 {
		next = files[len(files)-1].Version + 1
	}
	path := fmt.Sprintf("%s/%05d_%.80s.sql", folder, next, slug)
	if err := os.MkdirAll(p.Path(folder), 0o755); err != nil {
		return "", err
	}
	return path, os.WriteFile(p.Path(path), []byte("-- +goose Up\n"+up+"\n-- +goose Down\n"+down), 0o644)
}

// Creates reports whether the migration's Up section names a table as a target.
func (f *File) Creates(table sqltext.Name) bool {
	return slices.ContainsFunc(sqltext.Scan(f.up).Tables, func(r sqltext.Ref) bool { return r.Written && r.Name == table })
}

// unwatchSQL drops the loader's own triggers if the migration hands tables to Citus, which takes none that
// has a trigger. The next run puts them back on the tables that stay local.
func (f *File) unwatchSQL() string {
	if !slices.ContainsFunc(f.up, func(t sqltext.Token) bool {
		return t.Is("create_distributed_table", "create_distributed_table_concurrently", "create_reference_table", "citus_schema_distribute")
	}) {
		return ""
	}
	return `DO $$ DECLARE t regclass; BEGIN
		FOR t IN SELECT tgrelid FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid WHERE tgname = 'nightload_changed' AND pg_has_role(relowner, 'USAGE') LOOP
			EXECUTE 'DROP TRIGGER nightload_changed ON ' || t;
		END LOOP;
	END $$;`
}
