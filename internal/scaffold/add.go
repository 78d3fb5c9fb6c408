package scaffold

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"nightload/internal/migrate"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/source/files"
	"nightload/internal/sqltext"
)

// Added is what was done for one table of a source.
type Added struct {
	From    string `json:"from"`
	Step    string `json:"step"`
	Skipped bool   `json:"skipped"`
	Choices string `json:"choices"`

	staging, dwh string
}

// adder collects the files for a source's tables.
type adder struct {
	project    *project.Project
	config     *project.Source
	migrations []*migrate.File
	migration  Migration
	added      []Added
	names      []string
}

// Add writes a staging file, a dwh file and one migration for tables or files of
// a source; none asked for means all. It overwrites nothing, and on an error writes nothing.
func Add(ctx context.Context, p *project.Project, config *project.Source, src source.Source, asked []string) (added []Added, migration string, err error) {
	a := &adder{project: p, config: config}
	if a.migrations, err = migrate.ReadFiles(p); err != nil {
		return nil, "", err
	}
	switch s := src.(type) {
	case source.Database:
		err = a.addTables(ctx, s, asked)
	case *files.Source:
		err = a.addFiles(ctx, s, asked)
	default:
		err = project.Invalid(errors.New("a program has no tables to list: declare its columns in a staging file, then run \"nightload migrate draft\""))
	}
	if err != nil || len(a.migration.Up) == 0 {
		return a.added, "", err
	}
	for _, t := range a.added {
		for layer, text := range map[project.Layer]string{project.Staging: t.staging, project.DWH: t.dwh} {
			if file := p.Path(fmt.Sprintf("sql/%s/%s.sql", layer, strings.TrimPrefix(t.Step, "dwh."))); !t.Skipped {
				if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(text), 0o644)); err != nil {
					return nil, "", err
				}
			}
		}
	}
	up, down := a.migration.Sections()
	migration, err = migrate.Create(p, "add "+config.Name, up, down)
	return a.added, migration, err
}

// claim picks a step's name. It is empty, and the table noted as skipped, if the project has that name already.
func (a *adder) claim(from, wanted string) string {
	name := snake(wanted, a.names)
	a.names = append(a.names, name)
	for _, layer := range []project.Layer{project.Staging, project.DWH} {
		table := sqltext.Name{Schema: string(layer), Name: name}
		_, missing := os.Lstat(a.project.Path(fmt.Sprintf("sql/%s/%s.sql", layer, name)))
		if missing == nil || a.project.Step(table.String()) != nil || slices.ContainsFunc(a.migrations, func(f *migrate.File) bool { return f.Creates(table) }) {
			a.added = append(a.added, Added{From: from, Step: "dwh." + name, Skipped: true, Choices: "left alone: the project already has " + table.String()})
			return ""
		}
	}
	return name
}

func (a *adder) addTables(ctx context.Context, db source.Database, asked []string) error {
	all, err := db.Tables(ctx)
	if err != nil {
		return err
	}
	tables := all
	if len(asked) > 0 {
		tables = nil
	}
	for _, typed := range asked {
		table := sqltext.Name{Name: typed} // a view, or a mistake that the source will name
		if schema, name, ok := strings.Cut(typed, "."); ok {
			table = sqltext.Name{Schema: schema, Name: name}
		}
		if i := slices.IndexFunc(all, func(t sqltext.Name) bool { return strings.EqualFold(t.String(), typed) }); i >= 0 && !slices.Contains(all, table) {
			table = all[i]
		}
		if !slices.Contains(tables, table) {
			tables = append(tables, table)
		}
	}
	for _, table := range tables {
		wanted := table.Name
		if table.Schema != "" && slices.ContainsFunc(all, func(t sqltext.Name) bool { return t.Name == table.Name && t.Schema != table.Schema }) {
			wanted = table.String()
		}
		if name := a.claim(table.String(), wanted); name != "" {
			if err := a.addTable(ctx, db, table, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *adder) header() string { return fmt.Sprintf("-- @source = %q\n", a.config.Name) }

func (a *adder) describe(ctx context.Context, db source.Database, sql string) (*source.Shape, error) {
	step, err := project.NewStep(project.Staging, "sample", "source "+a.config.Name, a.header()+sql, a.project.Config)
	if err != nil {
		return nil, err
	}
	shape := &source.Shape{Step: step}
	return shape, db.Describe(ctx, shape)
}

// quote spells a name of the source's.
func (a *adder) quote(name string) string {
	if a.config.Kind() == project.Postgres {
		return spell(name)
	}
	return sqltext.MySQL.Ident(name)
}

func (a *adder) addTable(ctx context.Context, db source.Database, table sqltext.Name, name string) error {
	from := a.quote(table.Name)
	if table.Schema != "" {
		from = a.quote(table.Schema) + "." + from
	}
	shape, err := a.describe(ctx, db, "SELECT * FROM "+from)
	if err != nil {
		return err
	}
	facts, err := db.Facts(ctx, table)
	if err != nil {
		return err
	}
	var columns []source.Column
	var names, items, key []string
	renamed := map[string]string{}
	for _, c := range shape.Columns {
		item, fact := a.quote(c.Name), facts[c.Name]
		if renamed[c.Name] = snake(c.Name, names); renamed[c.Name] != c.Name {
			item += " AS " + a.quote(renamed[c.Name])
		}
		if fact.Type != "" {
			c.Type = fact.Type
		}
		names, items = append(names, renamed[c.Name]), append(items, item)
		columns = append(columns, source.Column{Name: renamed[c.Name], Type: c.Type, NotNull: fact.NotNull})
	}
	t := Added{From: table.String(), Step: "dwh." + name, staging: a.header()}
	if len(shape.Uniques) == 0 {
		t.dwh, t.Choices = "-- The source has no key, so the table is compared whole.\n-- @mode = \"replace\"\n", "no key: replaced whole"
	} else {
		for _, column := range shape.Uniques[0] {
			key = append(key, renamed[column])
		}
		cursor, why, proven := a.findCursor(ctx, db, from, shape, facts)
		switch t.Choices = "key " + strings.Join(key, ", ") + "; "; {
		case proven:
			t.staging += fmt.Sprintf("-- @cursor = %q\n", renamed[cursor])
			t.Choices += "cursor " + renamed[cursor] + " (" + why + ")"
		case cursor != "":
			t.staging += fmt.Sprintf("-- If every update sets %s, make it the cursor with the setting @cursor = %[1]q\n", renamed[cursor])
			t.Choices += "read whole (nothing shows that updates set " + renamed[cursor] + ")"
		default:
			t.Choices += "read whole (no column tracks changes)"
		}
	}
	t.staging += selectFrom(items, from)
	t.dwh += selectFrom(spellAll(names), "staging."+spell(name))
	a.migration.Create(name, columns, key, nil)
	a.added = append(a.added, t)
	return nil
}

var (
	changedName = regexp.MustCompile(`^(last_|date_)?(updated?|modified|changed)(_(at|on|date|time|ts))?$`)
	createdName = regexp.MustCompile(`^(date_)?(created?|inserted)(_(at|on|date|time|ts))?$`)
)

// findCursor looks for a time that moves on every update. Its name alone proves nothing.
func (a *adder) findCursor(ctx context.Context, db source.Database, from string, shape *source.Shape, facts map[string]source.Facts) (cursor, why string, proven bool) {
	created := ""
	for _, c := range shape.Columns {
		switch isTime := strings.HasPrefix(c.Type, "timestamp") && !strings.HasSuffix(c.Type, "]"); {
		case isTime && facts[c.Name].Maintained && !createdName.MatchString(snake(c.Name, nil)):
			return c.Name, "the database sets it", true
		case isTime && changedName.MatchString(snake(c.Name, nil)):
			cursor = c.Name
		case isTime && createdName.MatchString(snake(c.Name, nil)):
			created = c.Name
		}
	}
	if cursor == "" || created == "" {
		return cursor, "", false
	}
	moved, err := a.describe(ctx, db, fmt.Sprintf("SELECT %s FROM %s WHERE date(%[1]s) > date(%[3]s)", a.quote(cursor), from, a.quote(created)))
	if err != nil {
		return cursor, "", false
	}
	out, _ := db.Extract(ctx, source.Request{Shape: moved, Limit: 1}, io.Discard)
	return cursor, "it has moved on from " + snake(created, nil), out.Rows > 0
}
