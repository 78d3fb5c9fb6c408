package warehouse

import (
	"fmt"
	"slices"
	"strings"

	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/suggest"
)

// chooseKey settles the Key and the Identity.
func (p *Plan) chooseKey() error {
	for _, typed := range p.Step.Key {
		name, ok := project.Resolve(typed, fieldNames(p.fields))
		if !ok {
			return fmt.Errorf("@key: the SELECT has no column %q%s", typed, suggest.Hint(typed, fieldNames(p.fields)))
		}
		if !slices.Contains(p.Key, name) {
			p.Key = append(p.Key, name)
		}
	}
	var filled [][]string // the table's unique keys that the file fills
	primary := false
	for _, u := range p.Table.Uniques {
		columns := u.Columns
		if p.Mode == project.History {
			columns = slices.DeleteFunc(slices.Clone(columns), func(name string) bool { return name == validFrom || name == validTo })
			if len(columns) == len(u.Columns) && !u.Partial && source.Contains(p.columns, columns) {
				return fmt.Errorf("history keeps several rows per key, but (%s) is unique in %s: add valid_from to that key in a migration", strings.Join(columns, ", "), p.Table.Name)
			}
		} else if u.Partial {
			continue
		}
		if len(columns) > 0 && source.Contains(fieldNames(p.fields), columns) {
			filled, primary = append(filled, columns), primary || u.Primary
		}
	}
	within := slices.DeleteFunc(slices.Clone(filled), func(columns []string) bool { return !source.Contains(p.Key, columns) })
	others := slices.DeleteFunc(slices.Clone(filled), func(columns []string) bool {
		return slices.ContainsFunc(columns, func(name string) bool { return !p.Table.Column(name).NotNull })
	})
	if p.Mode == project.Replace {
		filled = others
	}
	if len(p.Key) == 0 && len(filled) > 0 {
		if p.Key = filled[0]; !primary && len(filled) > 1 {
			if p.Key = p.sourcesKey(filled); p.Key == nil {
				return fmt.Errorf(`%s has several unique keys: say which identifies a row, as in -- @key = ["%s"]`, p.Table.Name, strings.Join(filled[0], `", "`))
			}
		}
		within = [][]string{p.Key}
	}
	switch {
	case len(p.Key) == 0 && p.Mode != project.Replace:
		return fmt.Errorf(`%s has no primary or unique key that this file fills: add one in a migration, name the columns with -- @key = ["id"], or set @mode = "replace"`, p.Table.Name)
	case p.Mode == project.History:
		p.Identity = p.Key
	case len(within) > 0:
		p.Identity = within[0]
	case len(others) > 0:
		p.Identity = others[0]
	case p.Step.Deletes == project.Mark:
		return fmt.Errorf(`@deletes = "mark" needs a primary or unique key on %s, to tell a deleted row from a changed one`, p.Table.Name)
	}
	if p.Identity == nil || p.Mode == project.History {
		p.InPlace = ""
	}
	return nil
}

// sourcesKey picks, of the table's unique keys, the one that is the source's primary key.
func (p *Plan) sourcesKey(keys [][]string) []string {
	for _, shape := range p.staged {
		for _, key := range keys {
			if own := slices.Concat(shape.Uniques, shape.Declared); len(own) > 0 && len(key) == len(own[0]) && !slices.ContainsFunc(key, func(name string) bool {
				return p.origins[name].table != shape.Step.Table || !slices.Contains(own[0], p.origins[name].column)
			}) {
				return key
			}
		}
	}
	return nil
}
