package files

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"nightload/internal/source"
	"nightload/internal/suggest"
)

// maxTitleRows is how far down the header may be.
const maxTitleRows = 100

// fold reduces a name to its letters and digits, so that "Paid On", paidOn and paid_on agree.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFKC.String(name))
}

// withoutBlanks leaves out the names that have no letter or digit.
func withoutBlanks(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return fold(name) == "" })
}

// header is a row of names, matched against the wanted columns.
type header struct {
	names   []string
	places  []int // of each wanted column among the names
	missing []string
	twice   string
}

func matchHeader(names, wanted []string) header {
	h := header{names: names}
	exact, folded := map[string][]int{}, map[string][]int{}
	for i, name := range names {
		exact[name], folded[fold(name)] = append(exact[name], i), append(folded[fold(name)], i)
	}
	for _, want := range wanted {
		found := exact[want]
		if len(found) == 0 && fold(want) != "" {
			found = folded[fold(want)]
			if closer := slices.DeleteFunc(slices.Clone(found), func(i int) bool { return !strings.EqualFold(names[i], want) }); len(closer) > 0 {
				found = closer
			}
		}
		if len(found) == 0 {
			h.missing = append(h.missing, want)
			continue
		}
		if h.places = append(h.places, found[0]); len(found) > 1 {
			h.twice = want
		}
	}
	return h
}

// better reports whether h comes closer than another to being the header.
func (h header) better(other header) bool {
	return other.names == nil || len(h.missing) < len(other.missing)
}

func (h header) err() error {
	switch {
	case len(h.missing) == 0 && h.twice != "":
		return fmt.Errorf("the header has column %q twice", h.twice)
	case len(h.missing) == 0:
		return nil
	case slices.ContainsFunc(h.names, func(name string) bool { return !utf8.ValidString(name) || strings.Contains(name, "\x00") }):
		return source.ErrNotUTF8
	case len(h.places) == 0:
		return fmt.Errorf("no header names the declared columns (%s): the file starts with %.100q; if it has none, set @header = false", strings.Join(h.missing, ", "), strings.Join(h.names, ","))
	}
	return fmt.Errorf("the header has no column %q%s; it has %.300s", h.missing[0], suggest.Hint(h.missing[0], h.names), strings.Join(h.names, ", "))
}

// positional is the header of a file that has none.
func positional(wanted []string) header {
	h := header{names: wanted}
	for i := range wanted {
		h.places = append(h.places, i)
	}
	return h
}

func blank(fields []field) bool {
	for i := range fields {
		if f := &fields[i]; f.quoted && (len(f.text) > 0 || len(fields) == 1) || !f.quoted && len(trim(f.text)) > 0 {
			return false
		}
	}
	return true
}

// repeats reports whether a row is the header again, as where files were joined.
func (h header) repeats(fields []field) bool {
	for i, name := range h.names {
		if i >= len(fields) || string(bytes.TrimPrefix(fields[i].text, []byte("\ufeff"))) != name {
			return false
		}
	}
	return len(h.names) > 1
}

func texts(fields []field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = string(f.text)
	}
	return names
}
