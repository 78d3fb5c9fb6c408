package files

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/xuri/excelize/v2"

	"nightload/internal/project"
	"nightload/internal/suggest"
)

// sheetReader reads one sheet of a workbook.
type sheetReader struct {
	book   *excelize.File
	rows   *excelize.Rows
	line   int64
	header header
	all    []field
}

func openWorkbook(f *os.File, size int64, step *project.Step, wanted *[]string, s *spelling) (reader, error) {
	book, err := unpackWorkbook(f, size)
	if err != nil {
		return nil, err
	}
	if properties, _ := book.GetWorkbookProps(); properties.Date1904 != nil {
		s.from1904 = *properties.Date1904
	}
	r, err := findSheet(book, step, wanted)
	if err != nil {
		_ = book.Close()
		return nil, err
	}
	return r, nil
}

// findSheet takes the one sheet that has the wanted columns.
func findSheet(book *excelize.File, step *project.Step, wanted *[]string) (*sheetReader, error) {
	sheets := book.GetSheetList()
	if name, ok := project.Resolve(step.Sheet, sheets); ok {
		sheets = []string{name}
	} else if step.Sheet != "" {
		return nil, fmt.Errorf("there is no sheet %q%s", step.Sheet, suggest.OrList(step.Sheet, sheets))
	}
	var best *sheetReader
	var fitting []string
	for _, name := range sheets {
		r := &sheetReader{book: book}
		var err error
		if r.rows, err = book.Rows(name); err != nil {
			return nil, err
		}
		if step.Header != nil && !*step.Header {
			r.header = positional(*wanted)
		} else if err := r.findHeader(wanted); err != nil {
			return nil, err
		}
		if r.header.names != nil && len(r.header.missing) == 0 {
			fitting = append(fitting, name)
		}
		if best == nil || r.header.names != nil && r.header.better(best.header) {
			best, r = r, best
		}
		if r != nil {
			_ = r.rows.Close()
		}
	}
	if len(fitting) > 1 {
		return nil, fmt.Errorf(`several sheets have these columns (%s): say which with -- @sheet = %q`, strings.Join(fitting, ", "), fitting[0])
	}
	if best == nil {
		return nil, errors.New("the workbook has no sheet")
	}
	return best, best.header.err()
}

func (r *sheetReader) findHeader(wanted *[]string) error {
	for r.line < maxTitleRows && (r.header.names == nil || len(r.header.missing) > 0) {
		if err := r.row(); err != nil {
			return r.rows.Error()
		}
		names := texts(r.all)
		if named := withoutBlanks(names); len(*wanted) == 0 && len(named) > 1 {
			*wanted = named
		}
		if h := matchHeader(names, *wanted); len(*wanted) > 0 && !blank(r.all) && h.better(r.header) {
			r.header = h
		}
	}
	return nil
}

func (r *sheetReader) row() error {
	if !r.rows.Next() {
		return cmp.Or(r.rows.Error(), io.EOF)
	}
	r.line++
	cells, err := r.rows.Columns(excelize.Options{RawCellValue: true})
	r.all = r.all[:0]
	for _, cell := range cells {
		r.all = append(r.all, field{text: []byte(cell), null: cell == "", exact: isPlainNumber([]byte(cell))})
	}
	return err
}

func (r *sheetReader) next(rec *record) error {
	for {
		err := r.row()
		if rec.line = r.line; err != nil {
			return err
		}
		if blank(r.all) || r.header.repeats(r.all) {
			continue
		}
		for i, place := range r.header.places {
			if rec.fields[i] = (field{null: true}); place < len(r.all) {
				rec.fields[i] = r.all[place]
			}
		}
		return nil
	}
}

func (r *sheetReader) close() {
	_ = r.rows.Close()
	_ = r.book.Close()
}
