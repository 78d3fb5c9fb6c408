package files

import (
	"bytes"
	"time"

	"nightload/internal/dates"
	"nightload/internal/project"
	"nightload/internal/source"
)

// spelling is how one file writes its dates and numbers, as far as is known.
type spelling struct {
	step    *project.Step
	columns []source.Column
	order   dates.Order
	decimal byte             // '.' or ',', as declared or as any column shows
	marks   map[string]*byte // as declared, or as each column itself shows
	// semicolons is set for a file whose delimiter leaves the comma free to be the decimal mark.
	semicolons bool
	// serials is set for a workbook, whose dates are counts of days, from1904 or from 1900.
	serials, from1904 bool
	// survey reads ahead until settled says so, calling learn.
	survey   func(settled func() bool) error
	surveyed bool // to the file's end
}

// ambiguity is a value that reads in two ways. It is never just a bad row.
type ambiguity struct{ error }

func newSpelling(step *project.Step, columns []source.Column) *spelling {
	s := &spelling{step: step, columns: columns, marks: map[string]*byte{}}
	if step.DateOrder != project.Auto {
		s.order = dates.Order(step.DateOrder)
	}
	if step.Decimal != project.Auto {
		s.decimal = step.Decimal[0]
	}
	return s
}

// settle looks through the file for a value that shows how it is spelt.
func (s *spelling) settle(settled func() bool) error {
	if s.surveyed || settled() {
		return nil
	}
	err := s.survey(settled)
	s.surveyed = !settled()
	return err
}

// learn takes what evidence a row gives.
func (s *spelling) learn(fields []field) {
	for i, f := range fields {
		switch text, kind := trim(f.text), classify(s.columns[i].Type); {
		case f.null || f.exact || len(text) == 0:
		case s.order == "" && (kind == isDate || kind == isTimestamp || kind == isInstant):
			if r, err := dates.Read(string(text), "", false, time.UTC); err == nil {
				s.order = r.Order
			}
		case kind == isInteger || kind == isDecimalNumber || kind == isFloat:
			if own := s.marks[s.columns[i].Name]; own != nil && *own == 0 && bytes.ContainsAny(text, ".,") {
				s.show(own, readNumber(text).shows())
			}
		}
	}
}
