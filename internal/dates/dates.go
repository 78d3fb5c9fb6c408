// Package dates reads dates and times as people and spreadsheets spell them.
package dates

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Order is how a date that does not start with its year is written.
type Order string

// The orders. The zero Order is not known.
const (
	DayFirst   Order = "dmy"
	MonthFirst Order = "mdy"
	YearFirst  Order = "ymd"
)

// AmbiguousError is a date that reads in two ways.
type AmbiguousError struct {
	Text     string
	Readings string
}

func (e *AmbiguousError) Error() string { return fmt.Sprintf("%q could be %s", e.Text, e.Readings) }

// Reading is a parsed date or time.
type Reading struct {
	time.Time
	Zoned bool // it had an offset of its own
	// Order is set when the spelling could be read in only that one.
	Order Order
}

// Parse reads a value that a person typed. Without an offset of its own it is
// taken to be in zone. A month or year alone stands for its start.
func Parse(text string, zone *time.Location) (Reading, error) {
	text = strings.TrimSpace(text)
	if days, ok := map[string]int{"yesterday": -1, "today": 0, "tomorrow": 1}[strings.ToLower(text)]; ok {
		y, m, d := time.Now().In(zone).Date()
		return Reading{Time: time.Date(y, m, d+days, 0, 0, 0, 0, zone)}, nil
	}
	for _, layout := range []string{"2006", "2006-1", "2006/1", "Jan 2006", "January 2006"} {
		if t, err := time.ParseInLocation(layout, text, zone); err == nil {
			return Reading{Time: t}, nil
		}
	}
	return Read(text, "", false, zone)
}

// Read reads a full date with or without a time. A year of two digits, from
// 1970 to 2069, is taken only if the order is declared and not just inferred.
func Read(text string, order Order, declared bool, zone *time.Location) (r Reading, err error) {
	date, clock := text, ""
	if colon := strings.IndexByte(text, ':'); colon > 0 {
		start := strings.LastIndexFunc(text[:colon], func(r rune) bool { return r < '0' || r > '9' }) + 1
		date, clock = strings.TrimSuffix(text[:start], "T"), text[start:]
	} else if len(text) >= 15 && text[8] == 'T' { // 20260131T140500
		date, clock = text[:8], text[9:11]+":"+text[11:13]+":"+text[13:]
	}
	y, m, d, err := readDate(text, date, order, declared, &r.Order)
	if err != nil {
		return r, err
	}
	if r.Time = time.Date(y, time.Month(m), d, 0, 0, 0, 0, zone); clock == "" {
		return r, nil
	}
	t, zoned, err := Clock(clock)
	if named, ok := errors.AsType[*ZoneError](err); ok {
		return r, &ZoneError{text, named.Zone}
	} else if err != nil {
		return r, unreadable(text)
	}
	if r.Zoned = zoned; zoned {
		_, offset := t.Zone()
		zone = time.FixedZone("", offset)
	}
	r.Time = time.Date(y, time.Month(m), d, t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), zone)
	return r, nil
}

func unreadable(text string) error {
	return fmt.Errorf("%.60q is not a date such as 2026-01-31 or 2026-01-31 14:00", text)
}

func readDate(text, date string, order Order, declared bool, shown *Order) (y, m, d int, err error) {
	var numbers, widths []int
	for _, part := range strings.FieldsFunc(date, func(r rune) bool { return strings.ContainsRune("-/., ", r) }) {
		digits := strings.TrimRight(part, "stndrhSTNDRH") // 1st
		if n, err := strconv.Atoi(digits); err == nil && n >= 0 {
			numbers, widths = append(numbers, n), append(widths, len(digits))
		} else if month := named(part, 12, func(i int) string { return time.Month(i + 1).String() }); month > 0 && m == 0 {
			m = month
		} else if named(part, 7, func(i int) string { return time.Weekday(i).String() }) == 0 {
			return 0, 0, 0, unreadable(text)
		}
	}
	if len(numbers) == 1 && widths[0] == 8 && m == 0 {
		numbers, widths = []int{numbers[0] / 10000, numbers[0] / 100 % 100, numbers[0] % 100}, []int{4, 2, 2}
	}
	last := len(numbers) - 1
	if len(numbers)+min(m, 1) != 3 {
		return 0, 0, 0, unreadable(text)
	}
	short := widths[0] <= 2 && widths[last] == 2
	switch {
	case short && !declared:
		return 0, 0, 0, &AmbiguousError{text, "several dates, as its year has only two digits"}
	case widths[0] == 4 || short && order == YearFirst:
		y, numbers, order = numbers[0], numbers[1:], MonthFirst
	case widths[last] == 4 || short:
		y, numbers = numbers[last], numbers[:last]
		if a, b := numbers[0], numbers[len(numbers)-1]; m == 0 && a > 12 != (b > 12) {
			*shown = map[bool]Order{true: DayFirst, false: MonthFirst}[a > 12]
		} else if m == 0 && a != b && a <= 12 && order != DayFirst && order != MonthFirst {
			return 0, 0, 0, &AmbiguousError{text, fmt.Sprintf("%d-%02d-%02d or %[1]d-%02[3]d-%02[2]d", y, b, a)}
		}
		if order != DayFirst && order != MonthFirst {
			order = *shown
		}
	default:
		return 0, 0, 0, unreadable(text)
	}
	if short {
		y = 1970 + (y+30)%100
	}
	switch {
	case m > 0:
		d = numbers[0]
	case order == DayFirst:
		d, m = numbers[0], numbers[1]
	default:
		m, d = numbers[0], numbers[1]
	}
	if t := time.Date(y, time.Month(m), d, 0, 0, 0, 0, time.UTC); y < 1 || int(t.Month()) != m || t.Day() != d {
		if *shown != "" && *shown != order {
			return 0, 0, 0, fmt.Errorf("%q is not in the order of the other dates (%s)", text, order)
		}
		return 0, 0, 0, unreadable(text)
	}
	return y, m, d, nil
}

// named finds a name of which word is at least the first three letters, counting from 1.
func named(word string, count int, name func(int) string) int {
	for i := range count {
		if full := name(i); len(word) >= 3 && len(word) <= len(full) && strings.EqualFold(word, full[:len(word)]) {
			return i + 1
		}
	}
	return 0
}
