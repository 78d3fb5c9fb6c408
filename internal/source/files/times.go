package files

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"

	"nightload/internal/dates"
	"nightload/internal/project"
	"nightload/internal/source"
)

// isISO reports whether text is a value of the class as PostgreSQL prints it, which then needs no reading.
func isISO(text []byte, kind class) bool {
	return source.IsDate(text) && (len(text) == 10 || kind != isDate && dates.IsISOClock(text[10:], kind == isInstant))
}

func (s *spelling) timeConverter(kind class) converter {
	layout := map[class]string{isDate: time.DateOnly, isClock: "15:04:05.999999"}[kind]
	if layout == "" {
		layout = "2006-01-02 15:04:05.999999999"
	}
	return func(w *source.TextWriter, f *field) error {
		if kind != isClock && (isISO(f.text, kind) || string(f.text) == "infinity" || string(f.text) == "-infinity") {
			w.Plain(f.text)
			return nil
		}
		t, err := s.readTime(f, kind)
		if err != nil {
			return advise(err, f.text)
		}
		if hour, minute, second := t.Clock(); kind == isDate && hour+minute+second > 0 {
			return fmt.Errorf("%q has a time of day, but the column is a date", f.text)
		}
		if t.Zoned && kind != isDate { // in a column without a zone it is kept as UTC, rather than lose its offset
			w.Line = append(t.UTC().AppendFormat(w.Line, layout), "+00\t"...)
		} else {
			w.Line = append(t.AppendFormat(w.Line, layout), '\t')
		}
		return nil
	}
}

var unixTime = regexp.MustCompile(`^-?(\d{9,19})(\.\d+)?$`)

// advise says what to do about a time that only the user knows how to read.
func advise(err error, text []byte) error {
	if _, named := errors.AsType[*dates.ZoneError](err); named {
		return fmt.Errorf("%w: declare the column as text, and cast it to timestamptz in the dwh file", err)
	}
	if m := unixTime.FindSubmatch(text); m != nil {
		unit := []string{"", " / 1e3", " / 1e6", " / 1e9"}[(len(m[1])-9)/3]
		return fmt.Errorf("%.60s is a number, not a date: if it is Unix time, declare the column as numeric, and read it with to_timestamp(column%s) in the dwh file", text, unit)
	}
	return err
}

func (s *spelling) readTime(f *field, kind class) (dates.Reading, error) {
	text := string(f.text)
	if days, err := strconv.ParseFloat(text, 64); s.serials && err == nil && days >= 0 && days < 2958466 {
		epoch := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
		if s.from1904 {
			epoch = time.Date(1904, 1, 1, 0, 0, 0, 0, time.UTC)
		} else if days < 60 { // Excel has a 29 February 1900
			epoch = epoch.AddDate(0, 0, 1)
		}
		return dates.Reading{Time: time.UnixMilli(epoch.UnixMilli() + int64(math.Round(days*86400e3))).UTC()}, nil
	}
	if kind == isClock {
		t, zoned, err := dates.Clock(text)
		return dates.Reading{Time: t, Zoned: zoned}, err
	}
	declared := s.step.DateOrder != project.Auto
	t, err := dates.Read(text, s.order, declared, time.UTC)
	if _, unsure := errors.AsType[*dates.AmbiguousError](err); unsure {
		if err := s.settle(func() bool { return s.order != "" }); err != nil {
			return t, ambiguity{err}
		}
		t, err = dates.Read(text, s.order, declared, time.UTC)
	}
	if _, unsure := errors.AsType[*dates.AmbiguousError](err); unsure {
		return t, ambiguity{fmt.Errorf(`%w, and no other value in the file shows which: set @date_order to "dmy", "mdy" or "ymd"`, err)}
	}
	if s.order == "" && err == nil {
		s.order = t.Order
	}
	return t, err
}
