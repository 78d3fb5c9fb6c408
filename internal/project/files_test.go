package project

import "testing"

// Warehouses keep a digest of the spelling. If it changed for the same file, an upgrade would reload the table.
func TestSpellingIsThatOfTheFirstRelease(t *testing.T) {
	config := &Config{Sources: map[string]*Source{"drop": {URL: "file:in"}}}
	step, err := NewStep(Staging, "t", "t.sql", "-- @files = '*.csv'\nCREATE TABLE t (id int)", config)
	if err != nil {
		t.Fatal(err)
	}
	const want = "create table t ( id int )  false *.csv    true true none  auto auto\n"
	if got := step.Spelling(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
