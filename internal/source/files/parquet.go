package files

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// maxPages bounds the pages that are in memory together: one of each column, and its dictionary.
const maxPages = 128 << 20

// parquetReader reads rows a few at a time.
type parquetReader struct {
	rows    parquet.Rows
	columns []parquetColumn
	batch   []parquet.Row
	waiting []parquet.Row
	line    int64
	text    []byte
	leaves  [][]parquet.Value // the row's values, by the file's leaf columns
}

type parquetColumn struct {
	field    parquet.Field
	from, to int // its leaves
}

// projection is a row group of which only some columns are read.
type projection struct {
	parquet.RowGroup
	leaves []int
}

func (p projection) ColumnChunks() (chunks []parquet.ColumnChunk) {
	for i, chunk := range p.RowGroup.ColumnChunks() {
		if slices.Contains(p.leaves, i) {
			chunks = append(chunks, chunk)
		}
	}
	return chunks
}

func openParquet(f *os.File, size int64, wanted *[]string) (_ reader, err error) {
	defer recoverAs(&err)
	file, err := parquet.OpenFile(f, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, fmt.Errorf("it cannot be read as Parquet: %w", err)
	}
	r := &parquetReader{batch: make([]parquet.Row, 16), leaves: make([][]parquet.Value, len(file.Schema().Columns()))}
	var names []string
	var all []parquetColumn
	leaf := 0
	for _, field := range file.Schema().Fields() {
		next := leaf + countLeaves(field)
		names, all, leaf = append(names, field.Name()), append(all, parquetColumn{field, leaf, next}), next
	}
	if len(*wanted) == 0 {
		*wanted = names
	}
	h := matchHeader(names, *wanted)
	if err := h.err(); err != nil {
		return nil, err
	}
	var read []int
	for _, place := range h.places {
		r.columns = append(r.columns, all[place])
		for leaf := all[place].from; leaf < all[place].to; leaf++ {
			read = append(read, leaf)
		}
	}
	for _, group := range file.Metadata().RowGroups {
		if err := checkPages(f, group, read); err != nil {
			return nil, err
		}
	}
	r.rows = parquet.NewRowGroupRowReader(projection{parquet.MultiRowGroup(file.RowGroups()...), read})
	return r, nil
}

// checkPages refuses a row group whose pages are too large, as where a writer makes one page of a whole column.
func checkPages(f *os.File, group format.RowGroup, leaves []int) error {
	if group.TotalByteSize <= maxPages {
		return nil
	}
	total := 0
	for _, leaf := range leaves {
		chunk := group.Columns[leaf].MetaData
		pages := bufio.NewReader(io.NewSectionReader(f, cmp.Or(chunk.DictionaryPageOffset, chunk.DataPageOffset), chunk.TotalCompressedSize))
		decoder, largest := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(pages)), 0
		// The reading of the rows reports a damaged page.
		for page := (format.PageHeader{}); decoder.Decode(&page) == nil; _, _ = pages.Discard(int(page.CompressedPageSize)) {
			if size := int(page.UncompressedPageSize); page.Type == format.DictionaryPage {
				total += size
			} else {
				largest = max(largest, size)
			}
		}
		if total += largest; total > maxPages {
			return fmt.Errorf("one page of each column comes to more than %d MB: write the file with smaller pages or row groups, or declare fewer columns", maxPages>>20)
		}
	}
	return nil
}

// recoverAs turns the library's panic on a damaged file into an error.
func recoverAs(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("it cannot be read as Parquet: %v", cause)
	}
}

func countLeaves(n parquet.Node) (count int) {
	if n.Leaf() {
		return 1
	}
	for _, f := range n.Fields() {
		count += countLeaves(f)
	}
	return count
}

func (r *parquetReader) next(rec *record) (err error) {
	defer recoverAs(&err)
	if len(r.waiting) == 0 {
		n, err := r.rows.ReadRows(r.batch)
		if n == 0 || err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a damaged file
			return err
		}
		r.waiting = r.batch[:n]
	}
	r.line++
	r.text, rec.line = r.text[:0], r.line
	clear(r.leaves) // or a column that ends early would repeat its last value
	for row := r.waiting[0]; len(row) > 0; {
		leaf, n := row[0].Column(), 1
		for n < len(row) && row[n].Column() == leaf {
			n++
		}
		r.leaves[leaf], row = row[:n], row[n:]
	}
	r.waiting = r.waiting[1:]
	for i, c := range r.columns {
		f := field{exact: true, quoted: true}
		if !c.field.Leaf() || c.field.Repeated() {
			value := nestedValue(c.field, r.leaves[c.from:c.to], 0, 0, false)
			if f.null = value == nil; !f.null {
				f.text, err = json.Marshal(value)
				f.json = f.text
			}
		} else if value := r.leaves[c.from][0]; value.IsNull() {
			f.null = true
		} else {
			start := len(r.text)
			r.text = appendValue(r.text, c.field.Type(), value)
			f.text, f.binary = r.text[start:], isBinary(c.field.Type())
			f.exact = value.Kind() != parquet.ByteArray || isDecimal(c.field.Type())
		}
		if rec.fields[i] = f; err != nil {
			return badRow{c.field.Name(), err}
		}
	}
	return nil
}

func (r *parquetReader) close() { _ = r.rows.Close() }
