package dates

import (
	"strings"
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	rome, _ := time.LoadLocation("Europe/Rome")
	for want, spellings := range map[string][]string{
		"2026-01-31T00:00:00+01:00": {"2026-01-31", "2026/1/31", "20260131", "31/01/2026", "1/31/2026", "31.1.2026", "31 Jan 2026",
			"January 31st, 2026", "31-JAN-2026", "2026-01-30 24:00", "2026-01-30T24:00:00+01:00"},
		"2026-10-01T00:00:00+02:00": {"2026-10", "Oct 2026", "1 OCTOBER 2026"},
		"2026-01-31T14:05:00+01:00": {"2026-01-31 14:05", "2026-01-31T14:05:00", "31 Jan 2026, 2:05 pm", "2026-01-31 13:05:00Z",
			"2026-01-31 13:05 UTC", "2026-01-31 08:05:00-05", "2026-01-31 14:05:00 +0100 CET", "2026-01-31 13:05:00 +0000 UTC",
			"Sat Jan 31 2026 14:05:00 GMT+0100 (Central European Standard Time)", "2026-01-31T14:05+01:00[Europe/Rome]"},
	} {
		for _, text := range spellings {
			if got, err := Parse(text, rome); err != nil || got.In(rome).Format(time.RFC3339) != want {
				t.Errorf("%s: got %s (%v), want %s", text, got, err, want)
			}
		}
	}
	if _, err := Parse("03/04/2026", rome); err == nil || !strings.Contains(err.Error(), "could be 2026-04-03 or 2026-03-04") {
		t.Error(err)
	}
}
