package sqltext

import (
	"fmt"
	"strings"
	"testing"
)

func parse(t *testing.T, text string) *File {
	t.Helper()
	f, err := Parse("f.sql", text)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestScanFindsTables(t *testing.T) {
	for sql, want := range map[string]string{
		`SELECT * FROM a.b x, "C"."d""e" JOIN f ON g(x.y), h WHERE i IN (TABLE j)`:            `a.b C.d"e f h j`,
		`SELECT extract(year FROM a.b), c IS DISTINCT FROM d.e FROM (f.g JOIN h USING (i))`:   `f.g h`,
		`WITH a AS (SELECT FROM b.a), c (d) AS MATERIALIZED (SELECT FROM a) SELECT FROM c`:    `b.a`,
		`SELECT 'FROM a', $x$ FROM b $x$, E'\' FROM c' /* FROM d /* e */ */ FROM F -- FROM g`: `f`,
		`SELECT t.from, t.table FROM ONLY t, LATERAL unnest(x) u ORDER BY a, b FOR UPDATE`:    `t`,
		`INSERT INTO a (x) SELECT FROM b ON CONFLICT DO UPDATE SET x = 1; TRUNCATE TABLE c`:   `a! b c!`,
		`DELETE FROM a USING b; UPDATE c SET x = 1, y = 2 FROM d`:                             `a! b c! d`,
		`CREATE TABLE IF NOT EXISTS a.b (x int); REFRESH MATERIALIZED VIEW CONCURRENTLY c`:    `a.b! c!`,
	} {
		var got []string
		for _, r := range Scan(parse(t, sql).Code).Tables {
			got = append(got, r.String()+map[bool]string{true: "!"}[r.Written])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s\n got %s, want %s", sql, got, want)
		}
	}
}

func TestScanTellsUsesApart(t *testing.T) {
	r := Scan(parse(t, `SELECT now()::date AS day, v * :rate, age(a, b) FROM t JOIN u ON u.k = :k WHERE lang = :'lang'`).Code)
	if got := fmt.Sprint(r.Stamps, r.Selective, r.Calls, r.Clock); got != "[day] [k lang] [age]" {
		t.Error(got)
	}
	r = Scan(parse(t, `WITH p AS (SELECT :year AS y, v * :rate, now() AT TIME ZONE 'utc' AS at FROM t) SELECT p.at, y FROM p`).Code)
	if got := fmt.Sprint(r.Stamps, r.Selective, r.Calls); got != "[at] [year] []" {
		t.Error(got)
	}
	for _, sql := range []string{"SELECT age(a) FROM t", "SELECT FROM t WHERE a > current_date", "SELECT 'Today'::date"} {
		if Scan(parse(t, sql).Code).Clock == "" {
			t.Errorf("%s reads the clock", sql)
		}
	}
}

func TestBind(t *testing.T) {
	f := parse(t, `SELECT :'a', :"a", 1-:n, x::int, ':a', y[1:m], y[:n]; -- :gone`)
	edits, err := f.Bind(map[string]string{"a": `it's "\`, "n": "-2"})
	if want := `SELECT  E'it''s "\\', "it's ""\", 1- -2, x::int, ':a', y[1:m], y[ -2]`; err != nil || f.Render(edits...).Text != want {
		t.Errorf("got %s (%v)\nwant %s", f.Render(edits...).Text, err, want)
	}
}

func TestPlaceMapsThroughWrapping(t *testing.T) {
	f := parse(t, "-- é\nSELECT :'a',\n  'é', oops FROM staging.t")
	edits, _ := f.Bind(map[string]string{"a": "löng\nvalue"})
	q := f.Render(append(edits, f.Substitute(Name{"staging", "t"}, "SELECT 1")...)...)
	statement := "COPY (SELECT 'ü' FROM (" + q.Text + ") s) TO STDOUT"
	before, _, _ := strings.Cut(statement, "oops")
	if got := q.Place(statement, len([]rune(before))+1); got != "f.sql:3:8" {
		t.Error(got)
	}
	if got := q.Place(statement, 2); got != "f.sql" {
		t.Error(got)
	}
}

func TestLexRefusals(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT\n 'a":            "f.sql:2:2: this string is never closed",
		"/* /* */":               "f.sql:1:1: this comment is never closed",
		strings.Repeat("(", 1e6): "f.sql:1:501: brackets are nested more than 500 deep",
	} {
		if _, err := Parse("f.sql", sql); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzLex(f *testing.F) {
	for _, seed := range []string{`WITH a(b) AS MATERIALIZED (TABLE staging.t) SELECT now() x, age(y), :'p', E'\'', $a$ $a$, staging.t.c FROM ONLY staging.t; -- c`, `"a""b" /* /* */ */ [:p]`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, quoted := range []string{Literal(text), Ident(text)} {
			if tokens, _, err := Lex(quoted); err != nil || len(tokens) != 1 {
				t.Fatalf("%s is not one token", quoted)
			}
		}
		file, err := Parse("f.sql", text)
		if err != nil {
			return
		}
		for _, token := range file.Code {
			if text[token.Pos:token.End()] != token.Text {
				t.Fatalf("%+v is misplaced", token)
			}
		}
		again, _, err := Lex(file.Code.Canonical())
		if err != nil || again.Canonical() != file.Code.Canonical() {
			t.Fatalf("%q reads differently once spelt as %q", text, file.Code.Canonical())
		}
		file.IsSelect()
		edits, _ := file.Bind(map[string]string{"p": "1"})
		q := file.Render(append(append(edits, file.Inline()...), file.Substitute(Name{"staging", "t"}, "SELECT")...)...)
		q.Place(q.Text, len(text)/2)
	})
}
