// Package draw pictures the order of a project's steps.
package draw

import (
	"fmt"
	"slices"
	"strings"

	"nightload/internal/project"
)

// Picture is some steps, each after those that it needs.
type Picture struct {
	Steps []*project.Step
	needs [][]int // by position in Steps
}

// New pictures steps, which must be in the graph's order.
func New(g *project.Graph, steps []*project.Step) *Picture {
	p := &Picture{Steps: steps, needs: make([][]int, len(steps))}
	index := map[*project.Step]int{}
	for i, s := range steps {
		index[s] = i
		for _, need := range g.Needs[s] {
			if n, ok := index[need]; ok {
				p.needs[i] = append(p.needs[i], n)
			}
		}
	}
	return p
}

// Text lists each step with those that it waits for.
func (p *Picture) Text() string {
	width := 0
	for _, s := range p.Steps {
		width = max(width, len([]rune(s.Name)))
	}
	var b strings.Builder
	for i, s := range p.Steps {
		var from []string
		for _, n := range p.needs[i] {
			from = append(from, p.Steps[n].Name)
		}
		if s.Source != "" {
			from = slices.Insert(from, 0, "source "+s.Source)
		}
		if len(from) == 0 {
			fmt.Fprintln(&b, s.Name)
		} else {
			fmt.Fprintf(&b, "%-*s  <- %s\n", width, s.Name, strings.Join(from, ", "))
		}
	}
	return b.String()
}

func (p *Picture) list(head, node, edge, foot string, escape *strings.Replacer) string {
	var b strings.Builder
	b.WriteString(head)
	for i, s := range p.Steps {
		fmt.Fprintf(&b, node, i, escape.Replace(s.Name))
		for _, n := range p.needs[i] {
			fmt.Fprintf(&b, edge, n, i)
		}
	}
	return b.String() + foot
}

// Mermaid is a flowchart.
func (p *Picture) Mermaid() string {
	return p.list("flowchart LR\n", "    s%d[\"%s\"]\n", "    s%d --> s%d\n", "", strings.NewReplacer("#", "#35;", `"`, "#34;", "<", "#60;", ">", "#62;", "&", "#38;", "`", "#96;", "\n", " "))
}

// DOT is for Graphviz.
func (p *Picture) DOT() string {
	return p.list("digraph steps {\n    rankdir=LR;\n    node [shape=box, style=rounded];\n", "    s%d [label=\"%s\"];\n", "    s%d -> s%d;\n", "}\n", strings.NewReplacer(`\`, `\\`, `"`, `\"`))
}
