package files

import (
	"archive/zip"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/xuri/excelize/v2"

	"nightload/internal/human"
)

const (
	maxWorkbook = 20 << 20
	maxUnzipped = 1 << 30 // on disk
	// maxTexts bounds a workbook's different texts, each of which takes the library over 100 bytes of memory.
	maxTexts = 600_000
)

// valueParts are those of a workbook that its values need.
var valueParts = regexp.MustCompile(`(?i)\.rels$|(content_types|workbook|sheet|sharedstrings).*\.xml$`)

// unpackWorkbook opens a workbook within bounded memory. The library would hold all its
// pictures, pivot caches and chains of formulas, so it is given a copy without them.
func unpackWorkbook(f *os.File, size int64) (*excelize.File, error) {
	if size > maxWorkbook {
		return nil, fmt.Errorf("the workbook is larger than %d MB: save it as CSV", maxWorkbook>>20)
	}
	whole, err := zip.NewReader(f, size)
	if err != nil {
		return nil, notWorkbook(err)
	}
	lean, err := os.CreateTemp("", "nightload-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(lean.Name())
	defer lean.Close()
	kept := zip.NewWriter(lean)
	for _, part := range whole.File {
		if strings.HasSuffix(strings.ToLower(part.Name), "sharedstrings.xml") {
			err = checkTexts(part)
		}
		if err == nil && valueParts.MatchString(part.Name) {
			err = kept.Copy(part)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := kept.Close(); err != nil {
		return nil, err
	}
	book, err := excelize.OpenFile(lean.Name(), excelize.Options{RawCellValue: true, UnzipSizeLimit: maxUnzipped, UnzipXMLSizeLimit: 512 << 10})
	if err != nil {
		return nil, notWorkbook(err)
	}
	return book, nil
}

func notWorkbook(cause error) error { return fmt.Errorf("it cannot be read as a workbook: %w", cause) }

// checkTexts counts the shared strings, as not every writer gives their number.
func checkTexts(part *zip.File) error {
	body, err := part.Open()
	if err != nil {
		return notWorkbook(err)
	}
	defer body.Close()
	decoder := xml.NewDecoder(body)
	for texts := 0; texts <= maxTexts; {
		token, err := decoder.RawToken()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return notWorkbook(err)
		}
		if start, ok := token.(xml.StartElement); ok && start.Name.Local == "si" {
			texts++
		}
	}
	return fmt.Errorf("the workbook has more than %s different texts: save it as CSV", human.Count(maxTexts))
}
