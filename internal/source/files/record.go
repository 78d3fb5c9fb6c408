package files

// maxRow bounds one row of a text file.
const maxRow = 16 << 20

// field is one value as a file has it.
type field struct {
	text []byte
	null bool
	// quoted text is never the marker for NULL.
	quoted bool
	// exact is set for a number or date that the format itself has typed.
	exact bool
	// json is the value's own JSON, where the format is JSON.
	json []byte
	// named is set when its key is spelt exactly as the column.
	named bool
	// binary is set for bytes that are not text.
	binary bool
}

// record is one row, its fields in the order of the wanted columns. It is valid until the next is read.
type record struct {
	line   int64
	fields []field
	raw    []byte
}

// reader reads one format.
type reader interface {
	// next fills in a record. Its error is io.EOF at the end, and a badRow for a row that can be passed over.
	next(*record) error
	close()
}

// badRow is a fault of one row.
type badRow struct {
	column string
	err    error
}

func (b badRow) Error() string {
	if b.column == "" {
		return b.err.Error()
	}
	return "column " + b.column + ": " + b.err.Error()
}

// text is the start of the row as the file has it.
func (r *record) text() string {
	raw := r.raw
	for i := 0; r.raw == nil && i < len(r.fields); i++ {
		raw = append(append(raw, r.fields[i].text...), '\t')
	}
	return string(raw[:min(len(raw), 2000)])
}
