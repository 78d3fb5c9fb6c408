package querygen

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Night is what happens at the source between two comparisons.
type Night struct {
	Early   []string // statements that a run of only the copies follows, so that other readers fall behind
	Changes []string
	Writes  bool // it may insert or update rows
	Deletes bool // it may delete rows, or change their ids, which a loader cannot tell from that
}

// NextNight draws the next night. Some only write and some only delete, which leaves no doubt why a key lost its rows.
func (p *Project) NextNight() Night {
	rng := p.nightRNG
	n := pick(rng, Night{Writes: true}, Night{Writes: true}, Night{Deletes: true},
		Night{Writes: true, Deletes: true}, Night{Writes: true, Deletes: true})
	if rng.IntN(10) == 0 {
		n.Early = n.statements(rng)
	}
	n.Changes = n.statements(rng)
	return n
}

func (n Night) statements(rng *rand.Rand) []string {
	var statements []string
	for _, table := range baseTables {
		for range pick(rng, 0, 1, 1, 2, 3) {
			switch {
			case n.Writes && n.Deletes:
				statements = append(statements, pick(rng, insert, update, update, remove, changeID)(rng, table))
			case n.Writes:
				statements = append(statements, pick(rng, insert, insert, update, update, update)(rng, table))
			default:
				statements = append(statements, remove(rng, table))
			}
		}
	}
	return statements
}

var valueColumns = []string{"g", "k", "t", "n", "f", "d"}

// randomValue is a value for a column. Sums of the floats are the same in any order, since the small ones add exactly and
// 2^100 absorbs them. Taking 2^100, an infinity or a NaN away from a stored sum does not restore it.
func randomValue(rng *rand.Rand, name string) string {
	if name != "d" && rng.IntN(7) == 0 {
		return "NULL"
	}
	rare := rng.IntN(25) == 0
	switch {
	case name == "g":
		return fmt.Sprint(rng.IntN(5))
	case name == "k":
		return fmt.Sprint(1 + rng.IntN(12))
	case name == "t":
		return pick(rng, "'a'", "'A'", "'b'", "'B'", "'c'", "''")
	case name == "n" && rare:
		return pick(rng, "'NaN'", "'Infinity'", "123456789012345678.000000001")
	case name == "n":
		return pick(rng, "0", "1", "1.0", "1.5", "1.50", "-1.5", "2.25", "3.125", "10", "10.000", "-7.1", "99.99")
	case name == "f" && rare:
		return pick(rng, "2::float8 ^ 100", "2::float8 ^ 100", "'Infinity'", "'NaN'")
	case name == "f":
		return fmt.Sprint(float64(rng.IntN(60)-10) / 4)
	}
	return fmt.Sprintf("'2024-%02d-%02d'", 1+rng.IntN(3), 1+9*rng.IntN(3))
}

// randomID is the id of a row that may or may not exist.
func randomID(rng *rand.Rand, table baseTable) int { return 1 + rng.IntN(table.rows*4/3) }

func insertIDs(rng *rand.Rand, table baseTable, ids ...int) string {
	var rows []string
	for _, id := range ids {
		values := []string{fmt.Sprint(id)}
		for _, name := range valueColumns {
			values = append(values, randomValue(rng, name))
		}
		rows = append(rows, "("+strings.Join(values, ", ")+")")
	}
	return fmt.Sprintf("INSERT INTO %s VALUES %s ON CONFLICT DO NOTHING", table.name, strings.Join(rows, ", "))
}

func fill(rng *rand.Rand, table baseTable) string {
	ids := rng.Perm(table.rows)
	for i := range ids {
		ids[i]++
	}
	return insertIDs(rng, table, ids...)
}

func insert(rng *rand.Rand, table baseTable) string {
	ids := make([]int, 2+table.rows/4)
	for i := range ids {
		ids[i] = randomID(rng, table)
	}
	return insertIDs(rng, table, ids...)
}

// someRows is a condition for a row or two, or now and then for a whole group.
func someRows(rng *rand.Rand, table baseTable) string {
	if rng.IntN(6) == 0 {
		return "g IS NOT DISTINCT FROM " + randomValue(rng, "g")
	}
	return fmt.Sprintf("id IN (%d, %d)", randomID(rng, table), randomID(rng, table))
}

func update(rng *rand.Rand, table baseTable) string {
	set := "revision = DEFAULT"
	for _, name := range valueColumns {
		if rng.IntN(3) == 0 {
			set += ", " + name + " = " + randomValue(rng, name)
		}
	}
	return fmt.Sprintf("UPDATE %s SET %s WHERE %s", table.name, set, someRows(rng, table))
}

func changeID(rng *rand.Rand, table baseTable) string {
	return fmt.Sprintf("UPDATE %s SET revision = DEFAULT, id = %d WHERE id = %d AND NOT EXISTS (SELECT FROM %[1]s WHERE id = %[2]d)",
		table.name, randomID(rng, table), randomID(rng, table))
}

func remove(rng *rand.Rand, table baseTable) string {
	if rng.IntN(60) == 0 {
		return "DELETE FROM " + table.name
	}
	return fmt.Sprintf("DELETE FROM %s WHERE %s", table.name, someRows(rng, table))
}
