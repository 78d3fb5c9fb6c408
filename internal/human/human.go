// Package human spells numbers and times for people.
package human

import (
	"fmt"
	"strconv"
	"time"
)

// Count is 1,234,567.
func Count(n int64) string {
	text := strconv.FormatInt(n, 10)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Seconds is a length of time to about three digits.
func Seconds(s float64) string {
	switch {
	case s < 10:
		return fmt.Sprintf("%.2fs", s)
	case s < 100:
		return fmt.Sprintf("%.1fs", s)
	}
	return (time.Duration(s) * time.Second).String()
}

// Time is a moment to the second, in its own zone.
func Time(t time.Time) string { return t.Format("2006-01-02 15:04:05 MST") }

// Bytes spells a size in the units that PostgreSQL does.
func Bytes(n int64) string {
	for _, unit := range []string{"kB", "MB"} {
		n = (n + 512) / 1024
		if n < 10_000 {
			return fmt.Sprint(n, " ", unit)
		}
	}
	return fmt.Sprint((n+512)/1024, " GB")
}
