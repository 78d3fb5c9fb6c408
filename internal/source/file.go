package source

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// File is a file of a source.
type File struct {
	Name string
	Size int64
	// Stamp changes when the file is written. It is empty if that cannot be relied on.
	// Where a renamed file keeps its time of writing, that comes first, as a number.
	Stamp string
	// Digest is of the content, once it has been read.
	Digest string
}

// FileColumn holds the name of each row's file, if it is declared.
const FileColumn = "_file"

// Reject is a row that was set aside.
type Reject struct {
	File, Column, Error, Text string
	Line                      int64
}

// Written is the time of writing in the stamp, or empty.
func (f File) Written() string {
	first, _, _ := strings.Cut(f.Stamp, " ")
	if _, err := strconv.ParseInt(first, 10, 64); err != nil {
		return ""
	}
	return first
}

// Names are ordered with their numbers padded, so that part9 comes before part10.
const zeros = "00000000000000000000"

var digits, padding = regexp.MustCompile(`[0-9]+`), regexp.MustCompile(`0*([0-9]{20})`)

// CompareFiles orders files by name.
func CompareFiles(a, b File) int {
	padded := func(f File) string {
		return padding.ReplaceAllString(digits.ReplaceAllString(f.Name, zeros+"$0"), "$1")
	}
	return cmp.Or(strings.Compare(padded(a), padded(b)), strings.Compare(a.Name, b.Name))
}

// FileOrderSQL makes an expression for a file's name sort as CompareFiles does.
func FileOrderSQL(name string) string {
	return fmt.Sprintf(`(regexp_replace(regexp_replace(%s, '%s', '%s\&', 'g'), '%s', '\1', 'g') COLLATE "C", %[1]s COLLATE "C")`, name, digits, zeros, padding)
}
