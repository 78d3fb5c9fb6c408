package dates

import (
	"strings"
	"time"
)

var clockSpelling = strings.NewReplacer(" ", "", "\u202f", "", "\u00a0", "", "UTC+", "+", "UTC-", "-", "UTC", "Z", "GMT+", "+", "GMT-", "-", "GMT", "Z")

// Clock reads a time of day, with or without an offset.
func Clock(text string) (t time.Time, zoned, ok bool) {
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
	t, err := time.Parse(layout, text)
	return t, end < len(text), err == nil
}

// IsISOClock reports whether text, which follows a date, is a time that PostgreSQL reads as Read would, so that it can
// be passed on unread. PostgreSQL drops the offset in a column without a zone, so there only UTC's will do.
func IsISOClock(text []byte, anyOffset bool) bool {
	if len(text) < 9 || len(text) >= 30 || text[0] != ' ' && text[0] != 'T' || text[3] != ':' || text[6] != ':' ||
		!twoDigits(text[1:], 24) || !twoDigits(text[4:], 60) || !twoDigits(text[7:], 60) {
		return false
	}
	rest := text[9:]
	if len(rest) > 1 && rest[0] == '.' {
		for rest = rest[1:]; len(rest) > 0 && rest[0]-'0' <= 9; {
			rest = rest[1:]
		}
	}
	switch string(rest) {
	case "", "Z", "+00", "+00:00":
		return true
	}
	return anyOffset && (rest[0] == '+' || rest[0] == '-') && (len(rest) == 3 || len(rest) == 6 && rest[3] == ':' && twoDigits(rest[4:], 60)) && twoDigits(rest[1:], 16)
}

func twoDigits(text []byte, below byte) bool {
	return text[0]-'0' <= 9 && text[1]-'0' <= 9 && (text[0]-'0')*10+text[1]-'0' < below
}
