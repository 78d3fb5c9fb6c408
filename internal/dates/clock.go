package dates

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

var clockSpelling = strings.NewReplacer(" ", "", "\u202f", "", "\u00a0", "",
	"UTC+", "+", "UTC-", "-", "UTC", "Z", "GMT+", "+", "GMT-", "-", "GMT", "Z")

// zoneName is a word at a time's end, as in "14:05 CET", "14:05 +0100 CET" or "14:05 GMT+0100 (Central European Time)".
var zoneName = regexp.MustCompile(`^(.*?[\dMm])(?: +([A-Z]{3,5}|[A-Z]\w+/[\w/-]+)| *\(([^()]+)\)| *\[([^][]+)\])$`)

// ZoneError is a time that has a zone's name in the place of an offset.
type ZoneError struct{ Text, Zone string }

func (e *ZoneError) Error() string {
	return fmt.Sprintf("%.60q has the zone %.40s, but only UTC or an offset such as +01:00 can be read", e.Text, e.Zone)
}

// Clock reads a time of day, with or without an offset. A zone's name is passed over after an
// offset, and refused without one: CST, IST and many more stand for several offsets.
func Clock(text string) (t time.Time, zoned bool, err error) {
	t, zoned, ok := readClock(text)
	if ok {
		return t, zoned, nil
	}
	if m := zoneName.FindStringSubmatch(text); m != nil {
		t, zoned, ok = readClock(m[1])
		if ok && zoned {
			return t, true, nil
		}
		if ok {
			return t, false, &ZoneError{text, m[2] + m[3] + m[4]}
		}
	}
	return t, false, fmt.Errorf("%.60q is not a time such as 14:05:00", text)
}

func readClock(text string) (t time.Time, zoned, ok bool) {
	text = clockSpelling.Replace(strings.ToUpper(text))
	layout := "15:04"
	end := strings.IndexAny(text+"Z", "Z+-")
	if strings.Count(text[:end], ":") == 2 {
		layout += ":05"
	}
	if strings.HasSuffix(text[:end], "M") {
		layout = "3" + layout[2:] + "PM"
	}
	layout += map[int]string{1: "Z07", 3: "Z07", 5: "Z0700", 6: "Z07:00", 9: "Z07:00:00"}[len(text)-end]
	if endOfDay.MatchString(text[:end]) {
		t, err := time.Parse(layout, "00"+text[2:])
		return t.AddDate(0, 0, 1), end < len(text), err == nil
	}
	t, err := time.Parse(layout, text)
	return t, end < len(text), err == nil
}

var endOfDay = regexp.MustCompile(`^24:00(:00(\.0+)?)?$`)

// IsEndOfDay reports whether a time from Clock was 24:00, which is the midnight of its second day.
func IsEndOfDay(t time.Time) bool { return t.Day() == 2 }

// IsISOClock reports whether text, which follows a date, is a time that PostgreSQL reads as Read would, so that it can
// be passed on unread. PostgreSQL drops the offset in a column without a zone, so there only UTC's will do.
func IsISOClock(text []byte, anyOffset bool) bool {
	if len(text) < 9 || len(text) >= 30 {
		return false
	}
	punctuated := (text[0] == ' ' || text[0] == 'T') && text[3] == ':' && text[6] == ':'
	if !punctuated || !twoDigits(text[1:], 24) || !twoDigits(text[4:], 60) || !twoDigits(text[7:], 60) {
		return false
	}
	rest := text[9:]
	if len(rest) > 1 && rest[0] == '.' {
		rest = rest[1:]
		for len(rest) > 0 && rest[0]-'0' <= 9 {
			rest = rest[1:]
		}
	}
	switch string(rest) {
	case "", "Z", "+00", "+00:00":
		return true
	}
	return anyOffset && isISOOffset(rest)
}

// isISOOffset reports whether text is such as +01 or -03:30.
func isISOOffset(text []byte) bool {
	hasMinutes := len(text) == 6 && text[3] == ':' && twoDigits(text[4:], 60)
	return (len(text) == 3 || hasMinutes) && (text[0] == '+' || text[0] == '-') && twoDigits(text[1:], 16)
}

func twoDigits(text []byte, below byte) bool {
	return text[0]-'0' <= 9 && text[1]-'0' <= 9 && (text[0]-'0')*10+text[1]-'0' < below
}
