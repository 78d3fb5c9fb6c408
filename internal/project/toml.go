package project

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/BurntSushi/toml"
)

// maxTOMLDepth bounds nesting before the text reaches the recursive TOML parser.
const maxTOMLDepth = 50

var (
	tomlPrefix   = regexp.MustCompile(`^toml: (?:line (\d+) ?)?(?:\(last key "([^"]*)"\))?: `)
	tomlMismatch = regexp.MustCompile(`incompatible types: TOML value has type \S+; destination has type (\S+)`)
	tomlStrings  = regexp.MustCompile(`"""(?s:[^\\]|\\.)*?"""|'''(?s:.)*?'''|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#.*`)
)

// tomlFault is an error in TOML text. Line is 0 where it is not known.
type tomlFault struct {
	line     int
	key, msg string
}

// decodeTOML decodes text into v.
func decodeTOML(text string, v any) (toml.MetaData, *tomlFault) {
	if nestsTooDeep(text) {
		return toml.MetaData{}, &tomlFault{msg: fmt.Sprintf("values are nested more than %d deep", maxTOMLDepth)}
	}
	meta, err := toml.Decode(text, v)
	if err == nil {
		return meta, nil
	}
	fault := &tomlFault{msg: err.Error()}
	if parse, ok := errors.AsType[toml.ParseError](err); ok {
		fault = &tomlFault{parse.Position.Line, parse.LastKey, parse.Message}
	} else if m := tomlPrefix.FindStringSubmatch(fault.msg); m != nil {
		fault.line, _ = strconv.Atoi(m[1])
		fault.key = m[2]
		fault.msg = tomlMismatch.ReplaceAllString(fault.msg[len(m[0]):], "expected a value of type $1")
	}
	if strings.HasPrefix(fault.msg, "expected value but found") { // what it found may be a secret
		fault.msg = `expected a value: text goes in straight quotes, as in "abc"`
	}
	return meta, cmp.Or(findOddSpace(text), fault)
}

func nestsTooDeep(text string) bool {
	depth, dots := 0, 0
	for _, c := range tomlStrings.ReplaceAllString(text, "") {
		switch c {
		case '[', '{':
			depth++
		case ']', '}':
			depth = max(0, depth-1)
		case '.':
			dots++
		case '\n', ',':
			dots = 0
		}
		if depth+dots > maxTOMLDepth {
			return true
		}
	}
	return false
}

// findOddSpace finds a character outside strings and comments that looks like a space, or like nothing, and that TOML refuses.
// Text copied from a web page or a word processor has them.
func findOddSpace(text string) *tomlFault {
	bare := tomlStrings.ReplaceAllStringFunc(text, func(s string) string { return strings.Repeat("\n", strings.Count(s, "\n")) })
	for i, c := range bare {
		if c != ' ' && unicode.In(c, unicode.Z, unicode.Cf) {
			name := "an invisible character"
			if c == '\u00a0' || c == '\u202f' {
				name = "a no-break space"
			}
			line := 1 + strings.Count(bare[:i], "\n")
			return &tomlFault{line: line, msg: fmt.Sprintf("the line has %s (%U): replace it with an ordinary space", name, c)}
		}
	}
	return nil
}

// QuoteTOML spells text as the value of a setting.
func QuoteTOML(text string) string {
	var b strings.Builder
	for _, c := range text {
		switch {
		case strings.ContainsRune("\"\\\t\n\r", c):
			quoted := strconv.Quote(string(c))
			b.WriteString(quoted[1 : len(quoted)-1])
		case c <= 0xffff && !unicode.IsPrint(c):
			fmt.Fprintf(&b, `\u%04X`, c)
		default:
			b.WriteRune(c)
		}
	}
	return `"` + b.String() + `"`
}

// tomlKeys lists the keys of a struct type.
func tomlKeys(t reflect.Type) []string {
	var keys []string
	for _, f := range reflect.VisibleFields(t) {
		if key := f.Tag.Get("toml"); key != "" && key != "-" {
			keys = append(keys, key)
		}
	}
	return keys
}

// tomlField is the field of struct type t that key fills.
func tomlField(t reflect.Type, key string) (reflect.StructField, bool) {
	for _, f := range reflect.VisibleFields(t) {
		if key != "-" && strings.EqualFold(f.Tag.Get("toml"), key) {
			return f, true
		}
	}
	return reflect.StructField{}, false
}
