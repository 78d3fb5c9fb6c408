package files

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

var errLongRow = fmt.Errorf("the row is longer than %d MB, or has a quote that is never closed", maxRow>>20)

// lineReader reads lines that end in LF or CRLF, or in CR if the text starts so.
type lineReader struct {
	*bufio.Reader
	number int64
	end    byte
	long   []byte
}

// line returns the next line with its ending. It is valid until the next call.
func (r *lineReader) line() ([]byte, error) {
	if r.end == 0 {
		start, err := r.Peek(r.Size())
		if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a lost connection
			return nil, err
		}
		if r.end = '\n'; bytes.IndexByte(start, '\n') < 0 && bytes.IndexByte(start, '\r') >= 0 {
			r.end = '\r'
		}
	}
	r.number++
	line, err := r.ReadSlice(r.end)
	for r.long = r.long[:0]; errors.Is(err, bufio.ErrBufferFull) && len(r.long) <= maxRow; {
		r.long = append(r.long, line...)
		line, err = r.ReadSlice(r.end)
	}
	if len(r.long) > 0 {
		r.long = append(r.long, line...)
		line = r.long
	}
	if len(line) > maxRow {
		return nil, errLongRow
	}
	if err == io.EOF && len(line) > 0 { //nolint:errorlint // as above
		err = nil
	}
	return line, err
}

func chomp(line []byte) []byte {
	for n := len(line); n > 0 && (line[n-1] == '\n' || line[n-1] == '\r' || line[n-1] == 0x1a); n-- { // DOS ends a file with ^Z
		line = line[:n-1]
	}
	return line
}

// plainLines gives each line that is not empty as one value.
type plainLines struct{ *lineReader }

func openLines(text *lineReader, wanted *[]string) (reader, error) {
	if len(*wanted) == 0 {
		*wanted = []string{"line"}
	}
	if len(*wanted) != 1 {
		return nil, errors.New(`@format = "lines" takes one column, besides _file`)
	}
	return plainLines{text}, nil
}

func (r plainLines) next(rec *record) error {
	for {
		line, err := r.line()
		if rec.line, rec.raw = r.number, chomp(line); err != nil || len(rec.raw) > 0 {
			rec.fields[0] = field{text: rec.raw, quoted: true}
			return err
		}
	}
}

func (plainLines) close() {}
