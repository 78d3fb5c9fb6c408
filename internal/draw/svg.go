package draw

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"
)

// In pixels.
const (
	boxHeight = 28
	rowHeight = 38
	gap       = 56
	margin    = 12
	charWidth = 7.3
)

// Style is the look of an SVG by itself. A page that embeds one brings its own.
const Style = `<style>svg{background:#fff}.edge{fill:none;stroke:#98a2b3;stroke-width:1.2}rect{fill:#f4f6fa;stroke:#98a2b3}` +
	`.dwh rect{fill:#dcebff}.marts rect{fill:#ddf5e6}.checks rect{fill:#fff3d6}text{font:12px monospace;fill:#182230}</style>`

// Look is how a step's box is shown.
type Look struct {
	Class, Title, Link string
	// Urgent steps, and those connected with them, come first.
	Urgent bool
}

// place puts each step in the column after all that it needs, and in a row level with them where that is free.
func (p *Picture) place(looks []Look) (columns []int, rows []float64) {
	n := len(p.Steps)
	columns, rows = make([]int, n), make([]float64, n)
	neighbours := make([][]int, n)
	for i, needs := range p.needs {
		for _, need := range needs {
			columns[i] = max(columns[i], columns[need]+1)
			neighbours[i], neighbours[need] = append(neighbours[i], need), append(neighbours[need], i)
		}
	}
	for i := range n { // a step that needs nothing goes just before its first reader
		if len(p.needs[i]) == 0 && len(neighbours[i]) > 0 {
			columns[i] = columns[slices.MinFunc(neighbours[i], func(a, b int) int { return columns[a] - columns[b] })] - 1
		}
	}
	starts := make([]int, n)
	for i := range starts {
		starts[i] = i
	}
	slices.SortStableFunc(starts, func(a, b int) int {
		return map[bool]int{true: 1}[looks[b].Urgent] - map[bool]int{true: 1}[looks[a].Urgent]
	})
	seen, top := make([]bool, n), 0.0
	for _, start := range starts {
		var group []int
		var visit func(i int)
		visit = func(i int) {
			if !seen[i] {
				seen[i], group = true, append(group, i)
				for _, next := range neighbours[i] {
					visit(next)
				}
			}
		}
		visit(start)
		top = p.placeGroup(group, columns, rows, top)
	}
	return columns, rows
}

// placeGroup gives connected steps their rows from top down, and returns the next free row.
func (p *Picture) placeGroup(group, columns []int, rows []float64, top float64) (bottom float64) {
	bottom = top
	for column, left := 0, len(group); left > 0; column++ {
		var members []int
		for _, i := range group {
			if columns[i] != column {
				continue
			}
			members, rows[i] = append(members, i), bottom
			if len(p.needs[i]) > 0 {
				rows[i] = 0
			}
			for _, need := range p.needs[i] {
				rows[i] += rows[need] / float64(len(p.needs[i]))
			}
		}
		slices.SortStableFunc(members, func(a, b int) int { return cmp.Compare(rows[a], rows[b]) })
		free := top
		for _, i := range members {
			for rows[i] = max(rows[i], free); p.crosses(i, group, columns, rows); {
				rows[i]++
			}
			free = rows[i] + 1
		}
		bottom, left = max(bottom, free), left-len(members)
	}
	return bottom
}

// crosses reports whether a level line into step i would pass behind another box.
func (p *Picture) crosses(i int, group, columns []int, rows []float64) bool {
	return slices.ContainsFunc(p.needs[i], func(need int) bool {
		return rows[need] == rows[i] && slices.ContainsFunc(group, func(other int) bool {
			return columns[other] > columns[need] && columns[other] < columns[i] && rows[other] == rows[i]
		})
	})
}

// SVG draws the steps from left to right. looks has one entry per step.
func (p *Picture) SVG(style string, looks []Look) string {
	columns, rows := p.place(looks)
	widths := make([]float64, len(p.Steps)+1)
	height := 0.0
	for i, s := range p.Steps {
		widths[columns[i]], height = max(widths[columns[i]], float64(len([]rune(s.Name)))*charWidth+20), max(height, rows[i]*rowHeight+boxHeight)
	}
	lefts, width := make([]float64, len(widths)), float64(margin)
	for column, w := range widths {
		if lefts[column] = width; w > 0 {
			width += w + gap
		}
	}
	var b strings.Builder
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" role="img" aria-label="the order of the steps">%[3]s`+"\n", max(1, width-gap+margin), height+2*margin, style)
	y := func(i int) float64 { return margin + rows[i]*rowHeight + boxHeight/2 }
	for i, needs := range p.needs {
		for _, need := range needs {
			from, to := lefts[columns[need]]+widths[columns[need]], lefts[columns[i]]
			fmt.Fprintf(&b, `<path class="edge" d="M%.0f %.0fC%.0f %.0[2]f %.0[4]f %.0[5]f %.0[6]f %.0[5]fm-5 -3.5l5 3.5l-5 3.5"/>`+"\n", from, y(need), from+gap/2, from+gap/2, y(i), to)
		}
	}
	for i, s := range p.Steps {
		box := fmt.Sprintf(`<g class="%s"><title>%s</title><rect x="%.0f" y="%.0f" width="%.0f" height="%d" rx="6"/><text x="%.0f" y="%.0f">%s</text></g>`,
			html.EscapeString(looks[i].Class), html.EscapeString(looks[i].Title), lefts[columns[i]], y(i)-boxHeight/2, widths[columns[i]], boxHeight, lefts[columns[i]]+10, y(i)+4, html.EscapeString(s.Name))
		if looks[i].Link != "" {
			box = `<a href="` + html.EscapeString(looks[i].Link) + `">` + box + "</a>"
		}
		b.WriteString(box + "\n")
	}
	return b.String() + "</svg>\n"
}
