package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"nightload/internal/project"
)

// maxFields bounds the columns of a file.
const maxFields = 20_000

// csvReader reads delimited text. encoding/csv would not do: it cannot tell
// "" from an empty field, and it rewrites the line ends inside values.
type csvReader struct {
	*lineReader
	delimiter byte
	header    header
	named     int // the fields up to the header's last name
	width     int // of the first row
	hasHeader bool
	hasQuotes bool
	all       []field
	joined    []byte // a row of several lines
	unescaped []byte
	padded    bool // a space follows each delimiter
}

func openCSV(text *lineReader, step *project.Step, wanted *[]string, s *spelling) (reader, error) {
	r := &csvReader{lineReader: text, hasHeader: step.Header == nil || *step.Header, hasQuotes: step.Quotes == nil || *step.Quotes}
	delimiters := ",;\t|"
	if step.Delimiter != "" {
		delimiters = step.Delimiter
	}
	var err error
	if r.hasHeader {
		if err = r.findHeader(delimiters, wanted); err == nil && r.header.names == nil && step.Kind == project.Files {
			err = errors.New("the file is empty, without even a header, as a failed export leaves it: deliver it again, or remove it")
		}
	} else {
		r.findDelimiter(delimiters, *wanted)
	}
	for r.named = len(r.header.names); r.named > 0 && strings.TrimSpace(r.header.names[r.named-1]) == ""; {
		r.named--
	}
	s.semicolons = r.delimiter == ';'
	return r, err
}

func (r *csvReader) findDelimiter(delimiters string, wanted []string) {
	start, _ := r.Peek(r.Size())
	first, _, _ := bytes.Cut(bytes.TrimLeft(start, "\r\n"), []byte("\n"))
	r.header = positional(wanted)
	for _, r.delimiter = range []byte(delimiters + delimiters[:1]) {
		if r.split(chomp(first)) == nil && len(r.all) == len(wanted) {
			return
		}
	}
}

// findHeader takes the first line that has the wanted names, with the delimiter that makes it so.
func (r *csvReader) findHeader(delimiters string, wanted *[]string) error {
	for r.number < maxTitleRows {
		line, err := r.line()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if declared, ok := bytes.CutPrefix(chomp(line), []byte("sep=")); ok && len(declared) == 1 { // Excel's own hint
			delimiters = string(declared)
			continue
		}
		best, with := header{}, delimiters[0]
		for _, r.delimiter = range []byte(delimiters) {
			if r.split(chomp(line)) != nil || blank(r.all) {
				continue
			}
			if h := matchHeader(texts(r.all), *wanted); h.better(best) || len(h.missing) == len(best.missing) && len(h.names) > len(best.names) {
				best, with = h, r.delimiter
			}
		}
		if best.names == nil || len(*wanted) == 0 && !r.looksLikeHeader(best, with) {
			continue
		}
		if len(*wanted) == 0 {
			*wanted = withoutBlanks(best.names)
			best = matchHeader(best.names, *wanted)
		}
		if r.delimiter = with; best.better(r.header) {
			r.header = best
		}
		if len(best.missing) == 0 {
			r.padded = len(best.names) > 1 && !slices.ContainsFunc(best.names[1:], func(name string) bool { return !strings.HasPrefix(name, " ") })
			break
		}
	}
	return r.header.err()
}

// looksLikeHeader tells a header from a title when no columns are declared: it names about as many fields as the rows below have.
func (r *csvReader) looksLikeHeader(h header, delimiter byte) bool {
	below, _ := r.Peek(min(r.Buffered(), 16<<10))
	lines := bytes.Count(below, []byte{r.end}) + 1
	named := len(withoutBlanks(h.names))
	return named > 1 && 2*named > bytes.Count(below, []byte{delimiter})/lines+1 || !bytes.ContainsAny(below, ",;\t|")
}

const bareQuotesHint = "; if the file does not quote its values, set @quotes = false"

var errOpenQuote = errors.New("a quote is never closed" + bareQuotesHint)

// split cuts a row into r.all.
func (r *csvReader) split(row []byte) error {
	r.all, r.unescaped = r.all[:0], r.unescaped[:0]
	for len(r.all) <= maxFields {
		if r.padded && len(r.all) > 0 {
			row = bytes.TrimPrefix(row, []byte(" "))
		}
		var f field
		var end int
		if r.hasQuotes && len(row) > 0 && row[0] == '"' {
			if f.text, end = r.unquote(row); end < 0 {
				return errOpenQuote
			}
			for f.quoted = true; end < len(row) && row[end] == ' '; {
				end++
			}
			if end < len(row) && row[end] != r.delimiter {
				return errors.New(`text follows a closing quote; a quote inside a quoted value is written ""` + bareQuotesHint)
			}
		} else {
			if end = bytes.IndexByte(row, r.delimiter); end < 0 {
				end = len(row)
			}
			f.text, f.null = row[:end], end == 0
		}
		if r.all = append(r.all, f); end == len(row) {
			return nil
		}
		row = row[end+1:]
	}
	return fmt.Errorf("the row has more than %d fields", maxFields)
}

// unquote reads the quoted value that starts row, and where it ends; that is negative if it does not.
func (r *csvReader) unquote(row []byte) (text []byte, end int) {
	start := len(r.unescaped)
	for from := 1; ; {
		i := bytes.IndexByte(row[from:], '"')
		if i < 0 {
			return nil, -1
		}
		if i += from; i+1 == len(row) || row[i+1] != '"' {
			if from == 1 {
				return row[1:i], i + 1
			}
			r.unescaped = append(r.unescaped, row[from:i]...)
			return r.unescaped[start:], i + 1
		}
		r.unescaped, from = append(r.unescaped, row[from:i+1]...), i+2
	}
}

// row reads the lines of one row.
func (r *csvReader) row(rec *record) error {
	line, err := r.line()
	if rec.line, rec.raw = r.number, chomp(line); err != nil {
		return err
	}
	fault := r.split(rec.raw)
	for r.joined = r.joined[:0]; errors.Is(fault, errOpenQuote); fault = r.split(rec.raw) {
		if len(r.joined) == 0 {
			r.joined = append(r.joined, line...)
		}
		for quotes := 0; quotes%2 == 0; quotes += bytes.Count(line, []byte(`"`)) { // until the open quote can have closed
			if line, err = r.line(); errors.Is(err, io.EOF) {
				return errOpenQuote
			} else if err != nil {
				return err
			}
			if r.joined = append(r.joined, line...); len(r.joined) > maxRow {
				return errLongRow
			}
		}
		rec.raw = chomp(r.joined)
	}
	if fault != nil && len(r.joined) > 0 { // where the next row starts is anyone's guess
		return errOpenQuote
	} else if fault != nil {
		return badRow{err: fault}
	}
	return nil
}

func (r *csvReader) next(rec *record) error {
	for {
		if err := r.row(rec); err != nil {
			return err
		}
		if blank(r.all) || r.hasHeader && r.header.repeats(r.all) {
			continue
		}
		// Delimiters may trail the rows if they trail all of them. In one alone, they could hide a value that was split in two.
		n, width := len(r.all), len(r.header.names)
		if r.width == 0 && n >= r.named && (n <= width || blank(r.all[width:])) {
			r.width = n
		}
		if n < r.named || n != r.width && max(n, r.width) > width || n > width && !blank(r.all[width:]) {
			return badRow{err: fmt.Errorf("the row has %d fields, but there should be %d", n, r.named)}
		}
		for i, place := range r.header.places {
			rec.fields[i] = r.all[place]
		}
		return nil
	}
}

func (r *csvReader) close() {}
