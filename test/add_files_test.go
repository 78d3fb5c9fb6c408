package test

import (
	"fmt"
	"strings"
	"testing"
)

// addCase is files that add makes a table of, with nothing edited.
type addCase struct {
	files   []string // their contents, in order
	format  string   // their extension; csv if empty
	flags   []string
	columns string   // of the dwh table, as "name type; ..."
	rows    string   // in the order of the files
	says    []string // in add's output or the staging file
}

const addedColumns = `SELECT attname || ' ' || atttypid::regtype FROM pg_attribute
	WHERE attrelid = 'dwh.%s'::regclass AND attnum > 0 AND attname <> '_file' ORDER BY attnum`

// testAdd adds each case as a table of its name, loads them all, and compares.
func testAdd(t *testing.T, cases map[string]addCase) {
	t.Helper()
	t.Parallel()
	w := newWorld(t, "", shared, shared)
	w.useSource("url = 'file:in'")
	for name, c := range cases {
		if c.format == "" {
			c.format = "csv"
		}
		for i, text := range c.files {
			w.write(fmt.Sprintf("in/%s/%d.%s", name, i, c.format), text)
		}
		said := w.run(append([]string{"add", "src", name + "/*"}, c.flags...)...) + w.read("sql/staging/"+name+".sql")
		for _, want := range c.says {
			if !strings.Contains(said, want) {
				t.Errorf("%s: add does not say %s:\n%s", name, want, said)
			}
		}
	}
	w.run("run")
	short := strings.NewReplacer(" without time zone", "", " with time zone", "tz")
	for name, c := range cases {
		if got := short.Replace(w.wh(fmt.Sprintf(addedColumns, name))); got != c.columns {
			t.Errorf("%s has columns\n got: %s\nwant: %s", name, got, c.columns)
		}
		names := w.wh("SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute " +
			"WHERE attrelid = 'dwh." + name + "'::regclass AND attnum > 0 AND attname <> '_file'")
		if got := w.wh(fmt.Sprintf("SELECT %s FROM staging.%s ORDER BY _file, ctid", names, name)); got != c.rows {
			t.Errorf("%s has rows\n got: %s\nwant: %s", name, got, c.rows)
		}
	}
}

func one(text string) []string { return []string{text} }

func TestAddKeepsValues(t *testing.T) {
	testAdd(t, map[string]addCase{
		"plain": {files: one("n,x,tiny,ok,id\n-1,2.50,1e-05,yes,0b9f4c1e-5d2a-4c7b-9e3f-1a2b3c4d5e6f\n0,3,1.5E3,No,\n"),
			columns: "n bigint; x numeric; tiny numeric; ok boolean; id uuid", says: one("@strict = true"),
			rows: "-1|2.50|0.00001|t|0b9f4c1e-5d2a-4c7b-9e3f-1a2b3c4d5e6f; 0|3|1500|f|∅"},
		"codes": {files: one("zip,sku,tel,country,land,word,price,ip,version,md5,note\n" +
			"01234,2E3,+39,NA,NO,nan,$5,192.168.100.200,1.13.10,0cc175b9c0f1b6a831c399e269772661,[1]\n"),
			columns: "zip text; sku text; tel text; country text; land text; word text; price text; ip text; " +
				"version text; md5 text; note text",
			rows: "01234|2E3|+39|NA|NO|nan|$5|192.168.100.200|1.13.10|0cc175b9c0f1b6a831c399e269772661|[1]"},
		"earlier": {files: []string{"zip\n01234\n", "zip\n98765\n"}, columns: "zip text", rows: "01234; 98765", says: one("2 of 2 files")},
		"marker":  {files: one("n\n1\nNA\n"), columns: "n text", rows: "1; NA", says: one(`use --null "NA"`)},
		"late":    {files: one("n\n1\n2\n3\n4\n5\n6\n07\n"), columns: "n text", rows: "1; 2; 3; 4; 5; 6; 07", says: one(`"n" has "07"`)},
		"named":   {files: one("n\n1\nNA\n"), flags: one("--null=NA"), columns: "n bigint", rows: "1; ∅", says: one(`@null = "NA"`)},
		"german": {files: []string{"a;b\n1.200;1.200\n", "a;b\n1.234,50;7\n"}, columns: "a numeric; b numeric",
			rows: "1200|1200; 1234.50|7", says: one(`@decimal = ","`)},
		"coordinates": {files: one("a;lat\n1,5;45.1234\n"), columns: "a numeric; lat numeric", rows: "1.5|45.1234"},
		"unsure":      {files: one("a;lat\n1,5;45.123\n"), columns: "a numeric; lat text", rows: "1.5|45.123", says: one("--decimal")},
		"thousands":   {files: one("a,b\n\"1,234\",1.234\n"), columns: "a text; b numeric", rows: "1,234|1.234"},
		"json": {files: one(`{"n": 1, "x": 1e3, "s": "12", "b": true, "w": "true", "d": "2026-01-31", "j": {"a": [1]}}`), format: "jsonl",
			columns: "n bigint; x numeric; s text; b boolean; w text; d date; j jsonb", rows: `1|1000|12|t|true|2026-01-31|{"a": [1]}`},
		"latin": {files: one("name\nCaf\xe9\n"), flags: one("--encoding=windows-1252"), columns: "name text", rows: "Café"},
	})
}

func TestAddReadsDates(t *testing.T) {
	testAdd(t, map[string]addCase{
		"kinds": {files: one("d,t,z,mixed,ns\n2026-01-31,2026-01-31 00:00:00,2026-01-31T01:00+01:00,2026-01-31 01:00Z," +
			"2026-01-31 01:00:00.123456789\n31 Jan 2026,2026-01-31,2026-01-31 00:00 UTC,2026-01-31 01:00,\n"),
			columns: "d date; t timestamp; z timestamptz; mixed text; ns text",
			rows: "2026-01-31|2026-01-31 00:00:00|2026-01-31 00:00:00+00|2026-01-31 01:00Z|2026-01-31 01:00:00.123456789; " +
				"2026-01-31|2026-01-31 00:00:00|2026-01-31 00:00:00+00|2026-01-31 01:00|∅"},
		"settled": {files: []string{"a,b\n23/04/2026,\n", "a,b\n03/04/2026,05/06/2026\n"}, columns: "a date; b date",
			rows: "2026-04-23|∅; 2026-04-03|2026-06-05", says: one(`@date_order = "dmy"`)},
		"unsettled": {files: one("a\n03/04/2026\n"), columns: "a text", rows: "03/04/2026", says: one("--date-order")},
		"told":      {files: one("a\n03/04/26\n"), flags: one("--date-order=mdy"), columns: "a date", rows: "2026-03-04"},
		"short":     {files: one("a\n12/15/17\n1/25/18\n"), columns: "a date", rows: "2017-12-15; 2018-01-25", says: one("two digits")},
		"born":      {files: one("a\n12/15/68\n"), columns: "a text", rows: "12/15/68", says: one("century")},
		"either":    {files: one("a\n15/01/18\n"), columns: "a text", rows: "15/01/18"},
		"mingled":   {files: one("a\n23/04/2026\n04/23/2026\n"), columns: "a text", rows: "23/04/2026; 04/23/2026"},
		"opposed":   {files: one("a,b\n23/04/2026,04/23/2026\n"), columns: "a text; b text", rows: "23/04/2026|04/23/2026"},
	})
}

func TestAddFindsTheHeader(t *testing.T) {
	const columns, rows = "id bigint; name text", "1|a; 2|b"
	testAdd(t, map[string]addCase{
		"broken": {files: one("id,\"na\nme\"\n1,a\n2,b\n"), columns: "id bigint; na_me text", rows: rows},
		"ends":   {files: one("id,name\r1,a\r\n2,b\n"), columns: columns, rows: rows},
		"titled": {files: one("Sales; all shops\n\nid,name\n1,a\n2,b\n"), columns: columns, rows: rows,
			says: one(`0.csv:1: skipped, as it is above the header on line 3: "Sales; all shops"`)},
		"remarks": {files: one("Printed:,2026-01-31\nBy:,Ann\n\nid,name\n1,a\n2,b\n"), columns: columns, rows: rows},
		"padded":  {files: one("Sales,Q1,\nid,name,n\n1,a,2\n"), columns: columns + "; n bigint", rows: "1|a|2", says: one("skipped")},
		"told":    {files: one("x,y\nid,name\n1,a\n2,b\n"), flags: one("--header-line=2"), columns: columns, rows: rows},
		"lone":    {files: one("name\na\nb;c\nd\n"), columns: "name text", rows: "a; b;c; d"},
		"commas":  {files: one("amount\n1,5\n2,5\n"), columns: "amount numeric", rows: "1.5; 2.5", says: one("@delimiter")},
		"sparse":  {files: one("id,name,,\n1,a,,\n2,b,,\n"), columns: columns, rows: rows},
		"units": {files: one("id,weight\n,kg\n1,5\n2,6\nTotal,11\n"), columns: "id text; weight text", rows: "∅|kg; 1|5; 2|6; Total|11",
			says: []string{"0.csv:2: looks like units", "0.csv:5: looks like totals"}},
		"survey": {files: one("id,Pets,,,Age\n,cat,dog,fish,years\n1,y,n,y,30\n2,y,y,y,40\n"), says: one("a second header"),
			columns: "id bigint; pets text; column_3 text; column_4 text; age text", rows: "∅|cat|dog|fish|years; 1|y|n|y|30; 2|y|y|y|40"},
		"doubted": {files: one("1,a\n2,b\n"), columns: "1 bigint; a text", rows: "2|b", says: one("--header=false")},
		"none":    {files: one("1,a\n2,b\n"), flags: one("--header=false"), columns: "column_1 bigint; column_2 text", rows: rows},
		"footer":  {files: one("id,name\n1,a\n2,b\nSource: us\n"), flags: one("--max-rejects=1"), columns: columns, rows: rows},
		"quote":   {files: one("id,name\n1,'a,''b'\n"), flags: one("--quote='"), columns: columns, rows: "1|a,'b"},
		"escapes": {files: one("id,name\n" + `1,"a\"b\\"` + "\n" + `2,c\,\td\` + "\ne\n" + `3,\N` + "\n" + `4,\\N`),
			flags: one("--escapes"), columns: columns, rows: `1|a"b\; 2|c,` + "\td\ne; 3|∅; " + `4|\N`},
	})
}

func TestAddGivesEveryHeaderAColumn(t *testing.T) {
	const question = "How many times did you visit one of our shops during the last twelve months"
	const cut = "how_many_times_did_you_visit_one_of_our_shops_during_the_las"
	testAdd(t, map[string]addCase{
		"unnamed": {files: one(",pop,,\nOslo,7,,x\n"), columns: "column_1 text; pop bigint; column_4 text", rows: "Oslo|7|x",
			says: one(`-- @from = ["", 3]`)},
		"series":   {files: one(",name\n0,a\n1,b\n"), columns: "column_1 bigint; name text", rows: "0|a; 1|b"},
		"repeated": {files: one("n,n,N,n_2\n1,2,3,4\n"), columns: "n bigint; n_2 bigint; n_3 bigint; n_2_2 bigint", rows: "1|2|3|4"},
		"signs": {files: []string{"A-,A+,%,#\n2,1,3,4\n", "A+,A-,#,%\n1,2,4,3\n"}, rows: "1|2|4|3; 1|2|4|3",
			columns: "a_plus bigint; a_minus bigint; number bigint; pct bigint", says: one(`a_plus  bigint, -- @from = "A+"`)},
		"long": {files: one(question + " (a)," + question + " (b)\n1,2\n"),
			columns: cut + " bigint; " + cut + "_2 bigint", rows: "1|2"},
		"reserved": {files: one("xmin,_file,order\n1,2,3\n"), columns: "xmin_2 bigint; file bigint; order bigint", rows: "1|2|3"},
		"marks":    {files: one("काम,कम,कमी\n1,2,3\n"), columns: "काम bigint; कम bigint; कमी bigint", rows: "1|2|3"},
		"keys": {files: one(`{"price %": 4, "": 1}` + "\n" + `{"price": 2, "Price": 3}`), format: "jsonl", rows: "4|1|∅|∅; ∅|∅|2|3",
			columns: "price_pct bigint; column_2 bigint; price bigint; price_2 bigint"},
		"evolved": {files: []string{"ID,Paid On,old\n1,2,3\n", "paid_on,id,new\n5,4,6\n"}, rows: "2|1|∅|3; 5|4|6|∅",
			columns: "paid_on bigint; id bigint; new bigint; old bigint", says: one(`@optional = ["new", "old"]`)},
	})
}

func TestAddRefusesWithAReason(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", shared, shared)
	w.useSource("url = 'file:in'")
	for name, c := range map[string]struct{ text, want string }{
		"latin.csv":    {"id,name\n1,Tea\n2,Caf\xe9\n", `latin.csv:3: column name: the text is not UTF-8`},
		"header.csv":   {"id,caf\xe9\n1,2\n", `Give that to "nightload add" as --encoding`},
		"ragged.csv":   {"id,name\n1,a\n2\n", "set bad rows aside with --max-rejects"},
		"nul.csv":      {"id,name\n1,a\x00\n", "as --clean"},
		"open.csv":     {`"id,name`, "a quote is never closed"},
		"empty.csv":    {"\n", "the file is empty"},
		"empty.json":   {"[]", "empty.json: it has no columns"},
		"scalars.json": {"[1]", "a row must be a JSON object"},
		"wide.csv":     {strings.Repeat("a,", 1600) + "a\n", "more than 1599 columns"},
		"text.parquet": {"id\n", "it cannot be read as Parquet"},
		"text.xlsx":    {"id\n", "save it as .xlsx"},
	} {
		w.write("in/"+name, c.text)
		w.says(1, c.want, "add", "src", name)
	}
	w.says(2, `@date_order cannot be "myd"`, "add", "src", "--date-order=myd")
}
