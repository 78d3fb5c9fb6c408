package changelog

import "testing"

func TestBetween(t *testing.T) {
	log := Log{
		{Input: "dwh.a", Before: "1", After: "2", Rows: 1, Columns: []string{"x"}},
		{Input: "dwh.b", Before: "2", After: "9", Rows: 1000, Columns: []string{"x"}},
		{Input: "dwh.a", Before: "2", After: "3", Rows: 10, Columns: []string{"x", "y"}},
		{Input: "dwh.a", Before: "4", After: "5", Rows: 100, Columns: []string{"x", "y"}},
	}
	for _, c := range []struct {
		name, from, to, column string
		rows                   int64
		ok                     bool
	}{
		{"no write", "2", "2", "x", 0, true},
		{"one write", "1", "2", "x", 1, true},
		{"two writes", "1", "3", "x", 11, true},
		{"a write by hand in between", "1", "5", "x", 0, false},
		{"a write by hand at the end", "4", "6", "x", 0, false},
		{"a column that was not kept", "1", "3", "y", 0, false},
		{"after the gap", "4", "5", "y", 100, true},
	} {
		entries, ok := log.Between(Position{Input: "dwh.a", Counter: c.from, Columns: []string{c.column}}, c.to)
		var rows int64
		for _, e := range entries {
			rows += e.Rows
		}
		if ok != c.ok || ok && rows != c.rows {
			t.Errorf("%s: got %d rows, %t", c.name, rows, ok)
		}
	}
}
