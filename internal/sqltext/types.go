package sqltext

import (
	"regexp"
	"strconv"
)

var typeModifiers = regexp.MustCompile(`\((\d+)(?:,(-?\d+))?\)`)

// Type is a PostgreSQL type, taken apart.
type Type struct {
	Base        string // without the modifiers
	Size, Scale int
	Sized       bool
}

// SplitType reads a type as format_type spells it, such as numeric(12,2) or timestamp(3) with time zone.
func SplitType(name string) Type {
	t := Type{Base: typeModifiers.ReplaceAllString(name, "")}
	if m := typeModifiers.FindStringSubmatch(name); m != nil {
		t.Sized = true
		t.Size, _ = strconv.Atoi(m[1])
		t.Scale, _ = strconv.Atoi(m[2])
	}
	return t
}
