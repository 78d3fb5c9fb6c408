// Package scaffold writes a project's files as a careful person would.
package scaffold

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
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

func (a *adder) header() string { return fmt.Sprintf("-- @source = %q\n", a.config.Name) }
