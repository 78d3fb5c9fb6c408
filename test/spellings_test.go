package test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding/unicode"
)

const (
	cleanCSV  = "id,paid_on,amount,note\n1,2026-04-03,1234.00,café\n2,2026-04-23,-0.50,\n"
	cleanRows = "1|2026-04-03|1234.00|café; 2|2026-04-23|-0.50|∅"
)

func gzipped(text string) string {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	_, _ = z.Write([]byte(text))
	_ = z.Close()
	return b.String()
}

func zipped(name, text string) string {
	var b bytes.Buffer
	z := zip.NewWriter(&b)
	part, _ := z.Create(name)
	_, _ = part.Write([]byte(text))
	_ = z.Close()
	return b.String()
}

func workbook(t *testing.T) string {
	t.Helper()
	book := excelize.NewFile()
	_, _ = book.NewSheet("Data")
	for cell, values := range map[string][]any{
		"A1": {"Payments"}, "B3": {"Note", "ID", "Paid On", "Amount"},
		"B4": {"café", 1, time.Date(2026, 4, 3, 0, 0, 0, 0, time.UTC), 1234}, "C7": {2, "23/04/2026", -0.5},
	} {
		_ = book.SetSheetRow("Data", cell, &values)
	}
	b, err := book.WriteToBuffer()
	if err != nil {
		t.Fatal(err)
	}
	return b.String()
}

// fileCase is a staging step of its own, on one file.
type fileCase struct{ name, settings, text string }

func (w *world) addFile(i int, c fileCase) string {
	w.write(fmt.Sprint("in/", i, "/", c.name), c.text)
	w.write(fmt.Sprintf("sql/staging/f%d.sql", i), fmt.Sprintf("-- @files = '%d/*'\n%s\nCREATE TABLE f (id int NOT NULL, paid_on date, amount numeric(12,2), note varchar(9))", i, c.settings))
	return fmt.Sprint("staging.f", i)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", shared, shared)
	w.useSource("url = 'file:in'")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(cleanCSV, ",", "\t"))
	cases := []fileCase{
		{"a.csv", "", cleanCSV},
		{"A.CSV", "", "\ufeff" + strings.ReplaceAll(cleanCSV, "\n", "\r\n")},
		{"a.csv", "", strings.ReplaceAll(cleanCSV, "\n", "\r")},
		{"a.txt", "", utf16},
		{"a.csv.gz", "", gzipped(cleanCSV)},
		{"a.csv", "-- @encoding = 'windows-1252'", strings.ReplaceAll(cleanCSV, "é", "\xe9")},
		{"a.csv", "", "Report \"Q2, all\n;;;\n\nNote;Amount;Paid On;ID;Extra\ncafé;1.234;03/04/2026;1;x\n;;;;\n\n;-0,5;23/04/2026;2;y"},
		{"a.csv", "", "sep=|\nid|paidOn|amount|note|\n1.0|4/3/2026|\"$1,234\"|café|\n2|4/23/2026|(0.50)||\n"},
		{"a.csv", "", "id, paid_on, amount, note\n 1 , \"April 3, 2026\", 1 234.00, café\n2, 23-APR-2026 00:00, −0.5, \n"},
		{"a.csv", "-- @header = false\n-- @date_order = 'dmy'\n-- @decimal = ','\n-- @null = '-'", "1;3.4.26;1.234;café\n2;23.4.26;-,5;-\n"},
		{"a.jsonl", "", `{"ID": 1, "paid_on": "2026-04-03", "amount": 1.234e3, "note": "caf\u00e9", "x": {}}` + "\n\n" + `{"id": "2", "paid_on": "2026/4/23", "amount": -0.5}`},
		{"a.json", "", "[\n" + `{"id": 1, "paid_on": "2026-04-03", "amount": 1234, "note": "café"},` + "\n" + `{"id": 2, "paid_on": "2026-04-23", "amount": -0.5, "note": null}]`},
		{"a.xlsx", "", workbook(t)},
	}
	for i, c := range cases {
		w.addFile(i, c)
	}
	w.run("run")
	for i := range cases {
		w.want(fmt.Sprintf("SELECT * FROM staging.f%d ORDER BY id", i), cleanRows)
	}
}

func TestBadFilesSayWhereAndWhy(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", shared, shared)
	w.useSource("url = 'file:in'")
	const header = "id,paid_on,amount,note\n"
	cases := map[string]fileCase{
		`a.csv:2: column paid_on: "03/04/2026" could be 2026-04-03 or 2026-03-04, and no other value in the file shows which: set @date_order`: {"a.csv", "-- @max_rejects = 9", header + "1,03/04/2026,1,\n"},
		`a.csv:2: column amount: "1,234" could be 1234 or 1.234, and no other value in the file shows which: set @decimal`:                     {"a.csv", "", header + "1,,\"1,234\",\n"},
		`a.csv:3: column amount: "1,5" is not spelt like the column's other numbers`:                                                           {"a.csv", "", header + "1,,1.5,\n2,,\"1,5\",\n"},
		`a.csv:3: column paid_on: "04/23/2026" is not in the order of the other dates`:                                                         {"a.csv", "", header + "1,23/04/2026,,\n2,04/23/2026,,\n"},

		"a.csv:4: the row has 5 fields, but there should be 4": {"a.csv", "", header + "1,,,\"a\nb\"\n2,,1,5,\n"},
		"a.csv: the file is empty":                             {"a.csv", "", ""},
		`column id: "1.000" could be 1.000 or 1000`:            {"a.csv", "", header + "1.000,,,\n"},
		`column amount: "45.123" could be`:                     {"a.csv", "", header + "\"1,0\",,45.123,\n"},
		"a.csv:2: the row has 3 fields":                        {"a.csv", "", header + "1,,\n"},
		"a.csv:2: a quote is never closed":                     {"a.csv", "-- @max_rejects = 9", header + "1,,,\"a\n2,,,b\n"},
		"set @quotes = false":                                  {"a.tsv", "", strings.ReplaceAll(header+"1,,,\"a\" b\n", ",", "\t")},
		"if it is Unix time, declare the column as numeric, and read it with to_timestamp(column) in":                               {"a.csv", "", header + "1,1767225600,,\n"},
		"read it with to_timestamp(column / 1e3) in":                                                                                {"a.jsonl", "", `{"id": 1, "paid_on": 1767225600000}`},
		`"2026-01-31 14:00 CST" has the zone CST, but only UTC or an offset such as +01:00 can be read: declare the column as text`: {"a.csv", "", header + "1,2026-01-31 14:00 CST,,\n"},
		"a.xlsx: it cannot be read as a workbook":                                                                                   {"a.xlsx", "", cleanCSV},
		"a.xlsx: the workbook has more than 600,000 different texts":                                                                {"a.xlsx", "", zipped("xl/sharedStrings.xml", "<sst>"+strings.Repeat("<si/>", 600_001)+"</sst>")},
		"a.csv:2: the row is longer than 16 MB":                                                                                     {"a.csv", "", header + "1,,,\"" + strings.Repeat("abcdefg\n", 3<<20)},
		`a.csv:2: column id: "3000000000" is not a value of type`:                                                                   {"a.csv", "", header + "3000000000,,,\n"},
		`a.csv:2: column amount: "9999999999.999" is not a value`:                                                                   {"a.csv", "", header + "1,,9999999999.999,\n"},
		`a.csv:2: column paid_on: "2026-02-30" is not a date`:                                                                       {"a.csv", "", header + "1,2026-02-30,,\n"},
		"a.csv:2: column id: the value is empty":                                                                                    {"a.csv", "", header + ",,1,\n"},
		"a.csv:2: column note: the text holds a NUL byte":                                                                           {"a.csv", "", header + "1,,,a\x00\n"},
		"column note: the text is not UTF-8: say what it is":                                                                        {"a.csv", "", header + "1,,,\xe9\n"},
		`the header has no column "amount" (did you mean "amont"?)`:                                                                 {"a.csv", "", "id,paid_on,amont,note\n"},
		"if it has none, set @header = false":                                                                                       {"a.csv", "", "1,,,\n"},
		"a.csv.gz: the file is cut short":                                                                                           {"a.csv.gz", "", gzipped(cleanCSV)[:60]},
		"the file is cut short":                                                                                                     {"a.json", "", `[{"id": 1}`},
		"a.jsonl:2: the line is not JSON":                                                                                           {"a.jsonl", "", "{\"id\": 1}\n{\"id\": 2"},
		"a.jsonl:1: the row is nested more than 500 deep":                                                                           {"a.jsonl", "", `{"id": ` + strings.Repeat("[", 1e5)},
		"a.json:1: the object has none of the declared columns":                                                                     {"a.json", "", `{"data": [{"id": 1}]}`},
		"a.parquet: it cannot be read as Parquet":                                                                                   {"a.parquet", "", cleanCSV},
		"a.dat: the extension does not tell the format: set @format":                                                                {"a.dat", "", cleanCSV},
	}
	steps := map[string]string{}
	for want, c := range cases {
		steps[want] = w.addFile(len(steps), c)
	}
	w.expect(1, w.start("run"))
	for want, step := range steps {
		if got := w.wh(stepSQL(step, "error, (SELECT count(*) FROM "+step+")")); !strings.Contains(got, want) || !strings.HasSuffix(got, "|0") {
			t.Errorf(" got: %.300s\nwant: %s", got, want)
		}
	}
}

func TestNestedParquet(t *testing.T) {
	t.Parallel()
	type part struct {
		Name  string  `parquet:"name"`
		Sizes []int32 `parquet:"sizes,list"`
	}
	type record struct {
		Parts []part            `parquet:"parts,list"`
		Owner *part             `parquet:"owner,optional"`
		Attrs map[string]string `parquet:"attrs"`
		ID    uint64            `parquet:"id"`
		Tags  []string          `parquet:"tags,list"`
	}
	var b bytes.Buffer
	if err := parquet.Write(&b, []record{{[]part{{"a", []int32{1, 2}}, {"b", nil}}, &part{Name: "o"}, map[string]string{"k": "v"}, 1<<64 - 1, []string{"x", "y z"}}, {}}); err != nil {
		t.Fatal(err)
	}
	w := newWorld(t, "-- sql/staging/p.sql --\n-- @files = '*.parquet'\nCREATE TABLE p (id numeric, parts jsonb, owner jsonb, attrs jsonb, tags text[])", shared, shared)
	w.useSource("url = 'file:.'")
	w.write("a.parquet", b.String())
	w.run("run")
	w.want("SELECT * FROM staging.p", `18446744073709551615|[{"name": "a", "sizes": [1, 2]}, {"name": "b", "sizes": []}]|{"name": "o", "sizes": []}|{"k": "v"}|{x,"y z"}; 0|[]|∅|{}|{}`)
}

func TestParquetReadsOnlyTheDeclaredColumns(t *testing.T) {
	t.Parallel()
	type record struct {
		Body string `parquet:"body,plain,snappy"`
		ID   int64  `parquet:"id"`
	}
	body := strings.Repeat("x", 1<<20)
	var b, empty bytes.Buffer
	if err := errors.Join(parquet.Write(&b, slices.Repeat([]record{{body, 7}}, 130), parquet.PageBufferSize(1<<30), parquet.SkipPageBounds("body")), parquet.Write(&empty, []record{})); err != nil {
		t.Fatal(err)
	}
	w := newWorld(t, "-- sql/staging/p.sql --\n-- @files = '*.parquet'\nCREATE TABLE p (id int)", shared, shared)
	w.useSource("url = 'file:.'")
	w.write("a.parquet", b.String())
	w.write("empty.parquet", empty.String())
	w.run("run")
	w.want("SELECT sum(id) FROM staging.p", "910")
	w.write("sql/staging/p.sql", "-- @files = '*.parquet'\nCREATE TABLE p (id int, body text)")
	w.says(1, "a.parquet: one page of each column comes to more than 128 MB", "run")
}
