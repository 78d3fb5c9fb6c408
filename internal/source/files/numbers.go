package files

import (
	"bytes"
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/width"

	"nightload/internal/project"
	"nightload/internal/source"
)

// scanPlain measures a number that is only a minus, digits and a point.
func scanPlain(text []byte) (whole, fraction int, ok bool) {
	point := -1
	if len(text) > 0 && text[0] == '-' {
		text = text[1:]
	}
	for i, c := range text {
		if c == '.' && point < 0 {
			point = i
		} else if c < '0' || c > '9' {
			return 0, 0, false
		}
	}
	if point < 0 {
		return len(text), 0, len(text) > 0
	}
	return point, len(text) - point - 1, point > 0 && point < len(text)-1
}

var scientific = regexp.MustCompile(`^-?\d+(\.\d+)?[eE][-+]?\d{1,3}$`)

func isPlainNumber(text []byte) bool {
	_, _, ok := scanPlain(text)
	return ok || scientific.Match(text)
}

// number is a number as written, taken apart.
type number struct {
	sign     string // "-" or nothing
	body     string // digits, points and commas; other group marks are '_'
	exponent string
}

var (
	numberMarks = strings.NewReplacer("\u2212", "-", " ", "_", "\u00a0", "_", "\u202f", "_", "\u2009", "_", "'", "_", "\u2019", "_", "$", "", "€", "", "£", "", "¥", "", "₹", "")
	numberParts = regexp.MustCompile(`^(\()?_*([-+])?_*([0-9.,](?:[0-9.,_]*[0-9.,])?)([eE][-+]?[0-9]{1,3})?_*([-)])?$`)
	// Groups of three digits, or of two in the Indian way.
	groupedDigits = regexp.MustCompile(`^(?:[0-9]*|[1-9][0-9]{0,2}(?:_[0-9]{3})+|[1-9][0-9]?(?:_[0-9]{2})+_[0-9]{3})$`)
)

func readNumber(text []byte) number {
	m := numberParts.FindStringSubmatch(numberMarks.Replace(width.Fold.String(string(text))))
	if m == nil || (m[1] == "(") != (m[5] == ")") || m[2] != "" && m[5] != "" {
		return number{}
	}
	if m[2] == "-" || m[5] != "" {
		return number{"-", m[3], m[4]}
	}
	return number{"", m[3], m[4]}
}

// with spells the number plainly, given its decimal mark. It is empty if it cannot have that one.
func (n number) with(decimal byte) string {
	whole, fraction, _ := strings.Cut(n.body, string(decimal))
	whole = strings.ReplaceAll(whole, string('.'+','-decimal), "_")
	if !groupedDigits.MatchString(whole) || strings.Trim(fraction, "0123456789") != "" || strings.ContainsAny(fraction, "._,") || whole+fraction == "" {
		return ""
	}
	return n.sign + strings.TrimSuffix(cmp.Or(strings.ReplaceAll(whole, "_", ""), "0")+"."+fraction, ".") + n.exponent
}

// shows is the decimal mark if the number can have only one, and otherwise 0.
func (n number) shows() byte {
	switch point, comma := n.with('.') != "", n.with(',') != ""; {
	case point && !comma:
		return '.'
	case comma && !point:
		return ','
	}
	return 0
}

func (s *spelling) show(own *byte, mark byte) {
	*own, s.decimal = mark, cmp.Or(s.decimal, mark)
}

// plainNumber spells a field's number as SQL does. own is its column's decimal mark, which it settles if it must.
func (s *spelling) plainNumber(f *field, kind class, own *byte) ([]byte, error) {
	whole, fraction, plain := scanPlain(f.text)
	switch {
	case f.exact, plain && (fraction == 0 || *own == '.'):
		return f.text, nil
	case plain && *own == 0 && (fraction != 3 || whole > 3):
		s.show(own, '.')
		return f.text, nil
	case kind != isInteger && slices.Contains([]string{"nan", "inf", "infinity"}, strings.ToLower(strings.TrimLeft(string(f.text), "+-"))):
		return f.text, nil
	}
	n := readNumber(f.text)
	point, comma := n.with('.'), n.with(',')
	if *own == 0 {
		s.show(own, n.shows())
	}
	mark := *own
	if mark == 0 && point != comma {
		if err := s.settle(func() bool { return *own != 0 }); err != nil {
			return nil, ambiguity{err}
		}
		switch mark = cmp.Or(*own, s.decimal); {
		case mark == 0 && !s.semicolons && plain != (kind == isInteger): // SQL's own spelling, or thousands in an integer
			mark = '.'
		case mark == 0, *own == 0 && mark == ',' && plain && kind != isInteger: // coordinates keep their points among decimal commas
			return nil, ambiguity{fmt.Errorf(`%q could be %s or %s, and no other value in the file shows which: set @decimal = "." or @decimal = ","`, f.text, point, comma)}
		}
	}
	switch {
	case mark == ',' && comma != "":
		return []byte(comma), nil
	case mark != ',' && point != "":
		return []byte(point), nil
	case point+comma != "":
		return nil, fmt.Errorf("%q is not spelt like the column's other numbers, whose decimal mark is %q", f.text, mark)
	}
	return nil, fmt.Errorf("%.60q is not a number", f.text)
}

func (s *spelling) numberConverter(c source.Column, kind class, precision, scale int) converter {
	sqlType, own := c.Type, new(byte)
	if s.marks[c.Name] = own; s.step.Decimal != project.Auto {
		*own = s.decimal
	}
	bits := map[string]int{"smallint": 16, "integer": 32, "bigint": 64, "real": 32, "double precision": 64}[sqlType]
	safeDigits := map[string]int{"smallint": 4, "integer": 9, "bigint": 18, "real": 30, "double precision": 30, "numeric": 1000}[sqlType] + max(0, precision-scale-1)
	return func(w *source.TextWriter, f *field) error {
		text, err := s.plainNumber(f, kind, own)
		if err != nil {
			return err
		}
		whole, fraction, plain := scanPlain(text)
		if plain && whole <= safeDigits && (fraction == 0 || kind != isInteger && fraction <= 30) {
			w.Plain(text)
			return nil
		}
		switch kind {
		case isInteger:
			if plain && fraction > 0 { // 12.0
				text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
			}
			_, err = strconv.ParseInt(string(text), 10, bits)
		case isFloat:
			_, err = strconv.ParseFloat(string(text), bits)
		default:
			err = fitsNumeric(text, precision, scale)
		}
		if err != nil {
			return fmt.Errorf("%.60q is not a value of type %s", f.text, sqlType)
		}
		w.Plain(text)
		return nil
	}
}

func fitsNumeric(text []byte, precision, scale int) error {
	if !isPlainNumber(text) || len(text) > 16000 {
		if word := strings.ToLower(string(text)); word == "nan" || precision == 0 && strings.Contains(word, "inf") {
			return nil
		}
		return strconv.ErrSyntax
	}
	value, _ := new(big.Rat).SetString(string(text))
	whole, _, _ := strings.Cut(value.Abs(value).FloatString(max(0, scale)), ".")
	if precision > 0 && len(strings.TrimLeft(whole, "0")) > precision-scale {
		return strconv.ErrRange
	}
	return nil
}
