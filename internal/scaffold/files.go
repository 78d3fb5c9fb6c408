package scaffold

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"nightload/internal/location"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/source/files"
)

var globMarks = regexp.MustCompile(`[\\*?\[\]{}]`)

// addFiles makes a table of each pattern. With none, that is each folder, and each file outside one.
func (a *adder) addFiles(ctx context.Context, s *files.Source, patterns []string) error {
	if len(patterns) == 0 {
		all, err := location.Glob(ctx, s.Location, "**")
		if err != nil {
			return err
		}
		for _, f := range all {
			format, compression := (&project.Settings{}).FormatOf(f.Name)
			pattern := globMarks.ReplaceAllString(f.Name, `\$0`)
			if dir, rest, nested := strings.Cut(pattern, "/"); nested {
				pattern = dir + strings.Repeat("/*", strings.Count(rest, "/")+1) + path.Ext(strings.TrimSuffix(strings.ToLower(f.Name), compression)) + compression
			}
			if format != "" && format != project.Database && !slices.Contains(patterns, pattern) {
				patterns = append(patterns, pattern)
			}
		}
	}
	for _, pattern := range patterns {
		found, err := location.Glob(ctx, s.Location, path.Clean(pattern))
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return project.Invalid(fmt.Errorf("no file of source %s matches %s", a.config.Name, pattern))
		}
		stem, _, _ := strings.Cut(strings.TrimPrefix(pattern, "./"), "*")
		stem, _, _ = strings.Cut(path.Base(stem), ".")
		if name := a.claim(pattern, stem); name != "" {
			if err := a.addFile(ctx, s, pattern, found[len(found)-1].Name, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *adder) addFile(ctx context.Context, s *files.Source, pattern, sample, name string) error {
	columns, doubts, err := s.Sample(ctx, sample)
	if err != nil {
		return err
	}
	var names []string
	for i, c := range columns {
		// A declared name finds its header whatever the case and punctuation, but not with a number added.
		if columns[i].Name = snake(c.Name, nil); slices.Contains(names, columns[i].Name) {
			columns[i].Name = c.Name
		}
		names = append(names, columns[i].Name)
	}
	columns, names = append(columns, source.Column{Name: source.FileColumn, Type: "text", NotNull: true}), append(names, source.FileColumn)
	t := Added{From: pattern, Step: "dwh." + name, Choices: "key _file; types sampled from " + sample}
	for _, doubt := range doubts {
		t.Choices += "; still to settle: " + doubt.Error()
	}
	t.staging = a.header() + fmt.Sprintf("-- @files = %q\n", pattern) + createTable("staging."+spell(name), columns, nil)
	t.dwh = "-- A file that is delivered again replaces its own rows.\n-- @key = [\"_file\"]\n" + selectFrom(spellAll(names), "staging."+spell(name))
	a.migration.Create(name, columns, nil, []string{source.FileColumn})
	a.added = append(a.added, t)
	return nil
}
