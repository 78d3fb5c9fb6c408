package draw

import (
	"fmt"
	"html"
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

const (
	svgStart = `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" ` +
		`role="img" aria-label="the order of the steps">%[3]s` + "\n"
	// svgArrow is a curve from x1, y1 by way of a middle x to x2, y2, with an arrowhead.
	svgArrow = `<path class="edge" d="M%.0f %.0fC%.0f %.0[2]f %.0[3]f %.0[5]f %.0[4]f %.0[5]fm-5 -3.5l5 3.5l-5 3.5"/>` + "\n"
	svgBox   = `<g class="%s"><title>%s</title><rect x="%.0f" y="%.0f" width="%.0f" height="%d" rx="6"/>` +
		`<text x="%.0f" y="%.0f">%s</text></g>`
)

// SVG draws the steps from left to right. looks has one entry per step.
func (p *Picture) SVG(style string, looks []Look) string {
	columns, rows := p.place(looks)
	widths := make([]float64, len(p.Steps)+1)
	height := 0.0
	for i, s := range p.Steps {
		widths[columns[i]] = max(widths[columns[i]], float64(len([]rune(s.Name)))*charWidth+20)
		height = max(height, rows[i]*rowHeight+boxHeight)
	}
	lefts, width := make([]float64, len(widths)), float64(margin)
	for column, w := range widths {
		lefts[column] = width
		if w > 0 {
			width += w + gap
		}
	}
	var b strings.Builder
	fmt.Fprintf(&b, svgStart, max(1, width-gap+margin), height+2*margin, style)
	middle := func(i int) float64 { return margin + rows[i]*rowHeight + boxHeight/2 }
	for i, needs := range p.needs {
		for _, need := range needs {
			from, to := lefts[columns[need]]+widths[columns[need]], lefts[columns[i]]
			fmt.Fprintf(&b, svgArrow, from, middle(need), from+gap/2, to, middle(i))
		}
	}
	for i, s := range p.Steps {
		b.WriteString(looks[i].box(s.Name, lefts[columns[i]], middle(i), widths[columns[i]]) + "\n")
	}
	return b.String() + "</svg>\n"
}

func (l Look) box(name string, left, middle, width float64) string {
	box := fmt.Sprintf(svgBox, html.EscapeString(l.Class), html.EscapeString(l.Title),
		left, middle-boxHeight/2, width, boxHeight, left+10, middle+4, html.EscapeString(name))
	if l.Link == "" {
		return box
	}
	return `<a href="` + html.EscapeString(l.Link) + `">` + box + "</a>"
}
