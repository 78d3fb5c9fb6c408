package draw

import (
	"cmp"
	"slices"
)

// place puts each step in the column after all that it needs, and in a row level with them where that is free.
func (p *Picture) place(looks []Look) (columns []int, rows []float64) {
	n := len(p.Steps)
	columns, rows = make([]int, n), make([]float64, n)
	neighbours := make([][]int, n)
	for i, needs := range p.needs {
		for _, need := range needs {
			columns[i] = max(columns[i], columns[need]+1)
			neighbours[i] = append(neighbours[i], need)
			neighbours[need] = append(neighbours[need], i)
		}
	}
	for i := range n { // a step that needs nothing goes just before its first reader
		if len(p.needs[i]) == 0 && len(neighbours[i]) > 0 {
			columns[i] = columns[slices.MinFunc(neighbours[i], func(a, b int) int { return columns[a] - columns[b] })] - 1
		}
	}
	var urgent, others []int
	for i, look := range looks {
		if look.Urgent {
			urgent = append(urgent, i)
		} else {
			others = append(others, i)
		}
	}
	seen, top := make([]bool, n), 0.0
	for _, start := range append(urgent, others...) {
		top = p.placeGroup(connected(start, neighbours, seen), columns, rows, top)
	}
	return columns, rows
}

// connected lists the steps that can be reached from start and are not yet seen, and marks them.
func connected(start int, neighbours [][]int, seen []bool) []int {
	if seen[start] {
		return nil
	}
	seen[start] = true
	group := []int{start}
	for _, next := range neighbours[start] {
		group = append(group, connected(next, neighbours, seen)...)
	}
	return group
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
			members = append(members, i)
			rows[i] = bottom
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
			rows[i] = max(rows[i], free)
			for p.crosses(i, group, columns, rows) {
				rows[i]++
			}
			free = rows[i] + 1
		}
		bottom = max(bottom, free)
		left -= len(members)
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
