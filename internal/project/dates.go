package project

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	datePart  = regexp.MustCompile(`(?i)^(.*?)(?:(?:T|,? +)([0-9]{1,2}:[0-9]{2}.*))?$`)
	ordinal   = regexp.MustCompile(`(?i)([0-9])(st|nd|rd|th)\b`)
	separator = regexp.MustCompile(`[-/., ]+`)

	dateLayouts  = []string{"2006 1 2", "20060102", "2006 1", "2006", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "Jan 2006", "January 2006", "2006 Jan 2"}
	clockLayouts = []string{"15:04:05", "15:04", "3:04:05PM", "3:04PM"}
	zoneLayouts  = []string{"", "Z07:00", "Z0700", "Z07"}
)

// ParseTime reads a date or time as people type it. Without an offset of its
// own it is taken to be in zone; zoned says whether it had one. A day and
// month that could be either way round are refused.
func ParseTime(text string, zone *time.Location) (t time.Time, zoned bool, err error) {
	text = strings.TrimSpace(text)
	if days, ok := map[string]int{"yesterday": -1, "today": 0, "tomorrow": 1}[strings.ToLower(text)]; ok {
		y, m, d := time.Now().In(zone).Date()
		return time.Date(y, m, d+days, 0, 0, 0, 0, zone), false, nil
	}
	unreadable := fmt.Errorf("%q is not a date such as 2026-01-31 or 2026-01-31 14:00", text)
	m := datePart.FindStringSubmatch(text)
	if m == nil {
		return t, false, unreadable
	}
	date := separator.ReplaceAllString(ordinal.ReplaceAllString(m[1], "$1"), " ")
	var day time.Time
	found := false
	for _, layout := range append([]string{"2 1 2006", "1 2 2006"}, dateLayouts...) {
		d, err := time.Parse(layout, date)
		if err != nil {
			continue
		}
		if found && !d.Equal(day) {
			return t, false, fmt.Errorf("%q could be %s or %s: write one of those", text, day.Format(time.DateOnly), d.Format(time.DateOnly))
		}
		day, found = d, true
	}
	if !found {
		return t, false, unreadable
	}
	clock := strings.Replace(strings.ToUpper(strings.ReplaceAll(m[2], " ", "")), "UTC", "Z", 1)
	if clock == "" {
		clock = "0:00"
	}
	for _, c := range clockLayouts {
		for _, z := range zoneLayouts {
			if t, err = time.ParseInLocation(time.DateOnly+" "+c+z, day.Format(time.DateOnly)+" "+clock, zone); err == nil {
				return t, z != "", nil
			}
		}
	}
	return t, false, unreadable
}
