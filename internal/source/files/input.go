package files

import (
	"bufio"
	"errors"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"nightload/internal/location"
	"nightload/internal/project"
)

// input is a file, or a program's output.
type input struct {
	name                string
	format, compression string
	body                io.Reader
	again               func() (io.ReadCloser, error)
}

// open starts reading the wanted columns. With none, it takes all that the file has.
func (in input) open(body io.Reader, step *project.Step, wanted *[]string, spelling *spelling) (r reader, err error) {
	var closers []func()
	defer func() {
		if r = (closing{r, closers}); err != nil {
			r.close()
		}
	}()
	switch in.compression {
	case ".gz":
		if body, err = gzip.NewReader(body); errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
	case ".zst":
		var z *zstd.Decoder
		if z, err = zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(64<<20)); err == nil {
			body, closers = z, append(closers, z.Close)
		}
	}
	if err != nil {
		return nil, err
	}
	if in.format == project.Parquet || in.format == project.XLSX { // these are read from their end
		var whole *os.File
		if whole, err = location.Scratch(); err != nil {
			return nil, err
		}
		closers = append(closers, func() { _ = whole.Close() })
		size, err := io.Copy(whole, body)
		if err != nil {
			return nil, err
		}
		if in.format == project.Parquet {
			return openParquet(whole, size, wanted)
		}
		spelling.serials = true
		return openWorkbook(whole, size, step, wanted, spelling)
	}
	decoder := encoding.Nop
	if step.Encoding != "" {
		decoder, _ = htmlindex.Get(step.Encoding)
	}
	text := &lineReader{Reader: bufio.NewReaderSize(transform.NewReader(body, unicode.BOMOverride(decoder.NewDecoder())), 256<<10)}
	switch in.format {
	case project.CSV:
		return openCSV(text, step, wanted, spelling)
	case project.JSONLines, project.JSON:
		return openJSON(text, in.format, wanted)
	case project.Lines:
		return openLines(text, wanted)
	}
	return nil, errors.New(`the extension does not tell the format: set @format to "csv", "jsonl", "json", "lines", "parquet" or "xlsx"`)
}

type closing struct {
	reader
	closers []func()
}

func (c closing) close() {
	if c.reader != nil {
		c.reader.close()
	}
	for _, fn := range c.closers {
		fn()
	}
}
