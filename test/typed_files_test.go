package test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/xuri/excelize/v2"
)

// formatted is a number in a cell with a number format.
type formatted struct {
	value float64
	code  string
}

// sheetOf makes a workbook of one sheet. Its cells are of the types that excelize takes, or formatted.
func sheetOf(t *testing.T, from1904 bool, rows ...[]any) string {
	t.Helper()
	book := excelize.NewFile()
	_ = book.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: &from1904})
	for y, row := range rows {
		for x, value := range row {
			cell, _ := excelize.CoordinatesToCellName(x+1, y+1)
			if f, ok := value.(formatted); ok {
				style, _ := book.NewStyle(&excelize.Style{CustomNumFmt: &f.code})
				_ = book.SetCellStyle("Sheet1", cell, cell, style)
				value = f.value
			}
			_ = book.SetCellValue("Sheet1", cell, value)
		}
	}
	return saved(t, book)
}

func saved(t *testing.T, book *excelize.File) string {
	t.Helper()
	b, err := book.WriteToBuffer()
	if err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestAddTakesAWorkbooksTypes(t *testing.T) {
	testAdd(t, map[string]addCase{
		"cells": {format: "xlsx", files: one(sheetOf(t, false,
			[]any{"day", "at", "clock", "worked", "ok", "n", "price", "days", "code"},
			[]any{formatted{45351, "d.m.yy"}, time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC).Add(time.Second), formatted{0.5, "h:mm AM/PM"},
				formatted{25.0 / 24, "[h]:mm:ss"}, true, 7, formatted{3, "[Red]#,##0.00"}, formatted{2, `0 "days"`}, "12"},
			[]any{formatted{59, "[$-409]mmm"}, formatted{45351, "yyyy-mm-dd"}, formatted{1, "hh:mm"}, formatted{-0.25, "[mm]"}, false})),
			columns: "day date; at timestamp; clock time; worked interval; ok boolean; n bigint; price numeric; days bigint; code text",
			rows: "2024-02-29|2024-02-29 00:00:01|12:00:00|25:00:00|t|7|3|2|12; " +
				"1900-02-28|2024-02-29 00:00:00|24:00:00|-06:00:00|f|∅|∅|∅|∅"},
		"mac": {format: "xlsx", files: one(sheetOf(t, true, []any{"day"}, []any{formatted{1, "yyyy-mm-dd"}})),
			columns: "day date", rows: "1904-01-02"},
		"mixed": {format: "xlsx", files: one(sheetOf(t, false, []any{"Title"}, nil, []any{"a", "b"},
			[]any{formatted{45351, "dd/mm/yyyy"}, true, 1.1}, []any{formatted{60, "dd/mm/yyyy"}, "a_x000D_b"})),
			columns: "a text; b text; column_3 numeric", rows: "2024-02-29|true|1.1; 1900-02-29 00:00:00|a\rb|∅", says: one("skipped")},
	})
}

func TestDeclaredColumnsOfAWorkbook(t *testing.T) {
	t.Parallel()
	w := newWorld(t, `
-- sql/staging/t.sql --
-- @files = "t.*"
CREATE TABLE t (serial int, flag int, day date, worked interval, a numeric, b numeric);
`, shared, shared)
	w.useSource("url = 'file:.'")
	header := []any{"serial", "flag", "day", "worked", "a", "b"}
	w.write("t.xlsx", sheetOf(t, false, header,
		[]any{formatted{45351, "d.m.yy"}, true, 45351, formatted{25.0 / 24, "h:mm"}, "1.200", "1.200"},
		[]any{nil, nil, nil, nil, "1.234,50", 1.2}))
	w.write("t.csv", "serial;flag;day;worked;a;b\n;;;25:00:00;1.200;1.200\n;;;;1.234,50;\n")
	w.run("run")
	w.want("SELECT * FROM staging.t", "∅|∅|∅|25:00:00|1200|1200; ∅|∅|∅|∅|1234.50|∅; "+
		"45351|1|2024-02-29|25:00:00|1200|1200; ∅|∅|∅|∅|1234.50|1.2")
	w.write("t.xlsx", sheetOf(t, false, header, []any{nil, nil, nil, 1.5}))
	w.says(1, "t.xlsx:2: column worked: the cell has the number 1.5, which has no unit", "run")
}

func TestAddMakesATableOfEachSheet(t *testing.T) {
	t.Parallel()
	book := excelize.NewFile()
	for i, name := range []string{"North", `"South"`} {
		_, _ = book.NewSheet(name)
		_ = book.SetSheetCol(name, "A1", &[]any{"n", i})
	}
	w := newWorld(t, "", shared, shared)
	w.useSource("url = 'file:in'")
	w.write("in/shops.xlsx", saved(t, book))
	w.says(1, `there is no sheet "Nort" (did you mean "North"?)`, "add", "src", "--sheet=Nort")
	w.says(0, "dwh.shops_north", "add", "src", "--sheet=north")
	w.says(0, "left alone: the project already has staging.shops_north", "add", "src")
	w.run("run")
	w.want("SELECT a.n, b.n FROM dwh.shops_north a, dwh.shops_south b", "0|1")
}

// parquetOf makes a file of one row, or of none. The values are in the order of the columns' names.
func parquetOf(t *testing.T, columns parquet.Group, values ...parquet.Value) string {
	t.Helper()
	var b bytes.Buffer
	out := parquet.NewWriter(&b, parquet.NewSchema("t", columns))
	for i := range values {
		values[i] = values[i].Level(0, 0, i)
	}
	if len(values) > 0 {
		_, _ = out.WriteRows([]parquet.Row{values})
	}
	if err := out.Close(); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestAddTakesParquetsTypes(t *testing.T) {
	const idesOfMarch = -735160                                      // in days from 1970
	period := []byte{14, 0, 0, 0, 3, 0, 0, 0, 0x74, 0x4c, 0x5d, 0x5} // months, days and 90,000,500 milliseconds
	text := func(s string) parquet.Value { return parquet.ByteArrayValue([]byte(s)) }
	testAdd(t, map[string]addCase{
		"scalars": {format: "parquet", files: one(parquetOf(t, parquet.Group{
			"a": parquet.String(), "b": parquet.Leaf(parquet.DoubleType), "c": parquet.Int(16), "d": parquet.Uint(32),
			"e": parquet.Decimal(2, 9, parquet.Int32Type), "f": parquet.Leaf(parquet.ByteArrayType), "g": parquet.JSON(),
		}, text("1E5"), parquet.DoubleValue(2), parquet.Int32Value(-3), parquet.Int32Value(-1),
			parquet.Int32Value(-5), text(`\x`), text("[1]"))),
			columns: "a text; b double precision; c smallint; d bigint; e numeric; f bytea; g jsonb",
			rows:    `1E5|2|-3|4294967295|-0.05|\x5c78|[1]`},
		"times": {format: "parquet", files: one(parquetOf(t, parquet.Group{
			"a": parquet.Date(), "b": parquet.Date(), "c": parquet.Timestamp(parquet.Millisecond),
			"d": parquet.TimestampAdjusted(parquet.Nanosecond, false), "e": parquet.Time(parquet.Millisecond), "f": parquet.IntervalNode(),
		}, parquet.Int32Value(idesOfMarch), parquet.Int32Value(2932897), parquet.Int64Value(idesOfMarch*86400e3),
			parquet.Int64Value(1999), parquet.Int32Value(86400e3), parquet.FixedLenByteArrayValue(period))),
			columns: "a date; b date; c timestamptz; d timestamp; e time; f interval", says: one(`"d" has nanoseconds`),
			rows: "0044-03-15 BC|10000-01-01|0044-03-15 00:00:00+00 BC|1970-01-01 00:00:00.000002|" +
				"24:00:00|1 year 2 mons 3 days 25:00:00.5"},
		"empty": {format: "parquet", files: one(parquetOf(t, parquet.Group{"a": parquet.Int(64)})), columns: "a bigint"},
		"widened": {format: "parquet", columns: "a bigint", rows: "4294967296; 1", files: []string{
			parquetOf(t, parquet.Group{"a": parquet.Int(64)}, parquet.Int64Value(1<<32)),
			parquetOf(t, parquet.Group{"a": parquet.Int(32)}, parquet.Int32Value(1))}},
		"repeated": {format: "parquet", columns: "a text", rows: strings.Repeat("ab", 99), files: one(
			parquetOf(t, parquet.Group{"a": parquet.Compressed(parquet.String(), &parquet.Lz4Raw)}, text(strings.Repeat("ab", 99))))},
	})
}
