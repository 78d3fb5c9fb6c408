package files

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strconv"
)

// maxSheetColumns is column XFD.
const maxSheetColumns = 16384

// sheetRows streams the rows of a sheet.
type sheetRows struct {
	book    *workbook
	body    io.Closer
	decoder *xml.Decoder
	inData  bool
	// The last row, up to its last value.
	line  int64
	cells []field
}

func (b *workbook) rows(sheet sheetPart) (*sheetRows, error) {
	body, err := b.open(sheet.part, maxUnzipped)
	if err != nil {
		return nil, err
	}
	return &sheetRows{book: b, body: body, decoder: newXMLDecoder(body)}, nil
}

// next reads a row that is not blank.
func (r *sheetRows) next() error {
	column := 0
	for {
		token, err := r.decoder.RawToken()
		switch {
		case isEnd(err) && r.inData:
			return notWorkbook(errors.New("a sheet is cut short"))
		case isEnd(err):
			return err
		case err != nil:
			return notWorkbook(err)
		}
		switch t := token.(type) {
		case xml.StartElement:
			switch t.Name.Local {
			case "sheetData":
				r.inData = true
			case "row":
				r.startRow(t)
				column = 0
			case "c":
				column, err = r.readCell(t, column)
			}
		case xml.EndElement:
			r.inData = r.inData && t.Name.Local != "sheetData"
			if t.Name.Local == "row" && !blank(r.cells) {
				return nil
			}
		}
		if err != nil {
			return err
		}
	}
}

func (r *sheetRows) startRow(start xml.StartElement) {
	r.cells = r.cells[:0]
	r.line++
	if n, err := strconv.ParseInt(attribute(start, "r"), 10, 64); err == nil && n > 0 {
		r.line = n
	}
}

// readCell reads a cell, which is in the given column unless it says otherwise, and returns the column after it.
func (r *sheetRows) readCell(start xml.StartElement, column int) (int, error) {
	if reference := attribute(start, "r"); reference != "" {
		column = columnOf(reference)
	}
	if column < 0 || column >= maxSheetColumns {
		return 0, notWorkbook(fmt.Errorf("there is no cell %.20q", attribute(start, "r")))
	}
	kind := attribute(start, "t")
	style, _ := strconv.Atoi(attribute(start, "s"))
	text, isInline, err := readContent(r.decoder)
	if err != nil {
		return 0, notWorkbook(err)
	}
	if isInline {
		kind = "inlineStr"
	}
	f, err := r.book.cell(kind, style, text)
	if !f.null {
		for len(r.cells) <= column {
			r.cells = append(r.cells, field{null: true})
		}
		r.cells[column] = f
	}
	return column + 1, err
}

// columnOf counts from 0 to the column of a reference such as AB12.
func columnOf(reference string) int {
	n := 0
	for _, c := range []byte(reference) {
		letter := c | 0x20
		if letter < 'a' || letter > 'z' || n > maxSheetColumns {
			break
		}
		n = 26*n + int(letter-'a') + 1
	}
	return n - 1
}

func attribute(start xml.StartElement, name string) string {
	for _, a := range start.Attr {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}
