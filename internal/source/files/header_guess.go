package files

import (
	"bytes"
	"regexp"
	"slices"
)

var (
	// valueText is a number, a date or a time. A year is not one, as it often names a column.
	valueText = regexp.MustCompile(`^[-+$€£(]*[0-9.,]*[0-9][-0-9.,:/ TZ+%)]*$`)
	yearText  = regexp.MustCompile(`^(1[89]|2[01])[0-9]{2}$`)
)

func isValue(f field) bool {
	text := trim(f.text)
	return (f.hasSerial || valueText.Match(text)) && !yearText.Match(text)
}

// filled counts the cells that have a value.
func (r row) filled() (n int) {
	for _, f := range r.cells {
		if len(trim(f.text)) > 0 {
			n++
		}
	}
	return n
}

func (r row) hasValues() bool { return slices.ContainsFunc(r.cells, isValue) }

// isNames reports whether a row could be nothing but names. "Printed by:" starts a remark.
func (r row) isNames() bool {
	return !r.hasValues() && !bytes.HasSuffix(trim(r.cells[0].text), []byte(":"))
}

// namesGapOf reports whether a row has a cell above one that another leaves empty.
func (r row) namesGapOf(below row) bool {
	for i, f := range r.cells {
		if len(trim(f.text)) > 0 && (i >= len(below.cells) || len(trim(below.cells[i].text)) == 0) {
			return true
		}
	}
	return false
}

// likeliestHeader tells the header from the titles above it, where no column's name is known. It takes the first
// row of several cells, and goes further down only for a reason: to pass over a row of data would lose it.
func likeliestHeader(rows []row) int {
	at := firstOfSeveral(rows)
	for {
		next := laterHeader(rows, at)
		if next == at || next >= maxTitleRows {
			return at
		}
		at = next
	}
}

// firstOfSeveral is the first row of several cells, or the first of all in a table of one column.
func firstOfSeveral(rows []row) int {
	isSeveral := func(r row) bool { return r.filled() > 1 }
	at := slices.IndexFunc(rows[:min(len(rows), maxTitleRows)], isSeveral)
	if at <= 0 {
		return 0
	}
	several := 0
	for _, r := range rows[at:] {
		if isSeveral(r) {
			several++
		}
	}
	above := rows[at-1]
	besideUnnamed := len(above.cells) == 2 && len(rows[at].cells) == 2 && len(trim(above.cells[0].text)) == 0
	switch {
	case !rows[at].afterBlank && (besideUnnamed || rows[at].hasValues() && rows[at].filled() == 2 && above.isNames()):
		return at - 1 // two columns, of which one has no name
	case rows[at].afterBlank && rows[at].isNames(), several > 1 && 2*several > len(rows)-at:
		return at
	case rows[at].isNames() && at < len(rows)-1 && rows[at+1].hasValues():
		return at
	}
	return 0
}

// laterHeader is a row further down that is more like the header than rows[at], or else at.
func laterHeader(rows []row, at int) int {
	current := rows[at]
	filled := current.filled()
	afterBlank := false
	for i := at + 1; i < len(rows); i++ {
		r := rows[i]
		afterBlank = afterBlank || r.afterBlank
		if r.filled() == filled && r.afterBlank && r.isNames() && !current.isNames() {
			return i
		}
		if r.filled() <= filled {
			continue
		}
		// The first fuller row decides.
		if !afterBlank && filled > 2 && current.isNames() && current.namesGapOf(r) {
			break // the upper half of a header of two rows
		}
		headsFullerRows := i+1 < len(rows) && rows[i+1].filled() > filled
		headsValues := headsFullerRows && rows[i+1].hasValues()
		isTitle := afterBlank || !current.isNames() || 2*filled <= r.filled()
		if r.isNames() && (headsValues || headsFullerRows && isTitle || r.afterBlank && i+1 == len(rows)) {
			return i
		}
		if r.afterBlank && headsFullerRows && i-at < 10 && !isValue(r.cells[0]) && 2*filled <= r.filled() {
			return i // its names are numbers or dates
		}
		break
	}
	return at
}

// regularity is how many rows a delimiter cuts as it cuts the header. It is 0 unless that makes a table of several columns.
func regularity(h header, rows []row) int {
	rows = rows[len(h.above):]
	if len(h.names) < 2 {
		return 0
	}
	count := 0
	for _, r := range rows {
		if n := len(r.cells); n >= h.width() && (n <= len(h.names) || blank(r.cells[len(h.names):])) {
			count++
		}
	}
	isNoValue := func(f field) bool { return !isValue(f) }
	if len(h.above) > 0 && (2*count <= len(rows) || !slices.ContainsFunc(rows[0].cells, isNoValue)) {
		return 0 // one column, with the delimiter in some values
	}
	return count
}
