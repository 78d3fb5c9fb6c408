package warehouse

import (
	"fmt"
	"slices"
	"strings"

	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// A diff row's address is the place of the stored row that it applies to, which
// holds while the table is locked. The copies of a Citus table have places of their
// own, so there it is the row's identity, or for want of one the digest of all its values.

// addressColumns are the address in a diff row.
const addressColumns = `"nightload rel", "nightload tid"`

// address selects the address of stored row t. Its second column is NULL where an outer join found no t.
func (x *write) address() string {
	rel, tid := "t.tableoid", "t.ctid"
	if x.Table.Placement != "" && x.Identity == nil {
		rel, tid = "0", x.Table.digest("t")
	} else if x.Table.Placement != "" {
		rel, tid = "0", "t.tableoid"
	}
	return rel + ` AS "nightload rel", ` + tid + ` AS "nightload tid"`
}

// atAddress is the condition that a stored row is the one that diff row d applies to.
func (x *write) atAddress(alias string) string {
	if x.Table.Placement == "" {
		condition := alias + `.tableoid = d."nightload rel" AND ` + alias + `.ctid = d."nightload tid"`
		if alias == "t" && x.within != "" {
			condition += " AND " + x.within
		}
		return condition
	}
	conditions := []string{`d."nightload tid" IS NOT NULL`}
	if x.Mode == project.History {
		conditions = append(conditions, alias+"."+validTo+" IS NULL")
	}
	if x.Identity == nil {
		conditions[0] = x.Table.digest(alias) + ` = d."nightload tid"`
	}
	for _, name := range x.locators() {
		equal := "IS NOT DISTINCT FROM"
		if name == x.Table.DistributedBy || x.Table.Column(name).NotNull {
			equal = "="
		}
		conditions = append(conditions, fmt.Sprintf("%s.%s %s d.%[2]s", alias, sqltext.Ident(name), equal))
	}
	return strings.Join(conditions, " AND ")
}

// digest is of all of a stored row's values. On Citus it must come out the same on every node, which costs more.
func (t *Table) digest(alias string) string {
	if t.Placement == "" {
		return digest(alias, t.Names())
	}
	return "etl.row_digest(ROW(" + sqltext.List(alias+".", t.Names()) + "))"
}

// locators are the columns that lead to a stored row of a Citus table.
func (x *write) locators() []string {
	if x.Identity != nil {
		return x.Identity
	}
	return slices.DeleteFunc(slices.Clone(x.columns), func(name string) bool {
		return name != x.Table.DistributedBy && (!slices.Contains(x.Key, name) || !x.Table.Column(name).NotNull)
	})
}

// maxAddresses is how many are put in one array, which the server holds in memory.
const maxAddresses = 10_000_000

// deleteSQL deletes the stored rows of the diff rows that meet a condition.
func (x *write) deleteSQL(condition string) string {
	table := x.Table.Name.SQL()
	switch {
	case x.Table.Placement != "" && x.Identity == nil: // copies share an address, and a digest is too costly to take for each pair
		return fmt.Sprintf("SET LOCAL enable_nestloop = off; DELETE FROM %s t USING (SELECT DISTINCT %s FROM %s WHERE %s) d WHERE %s; SET LOCAL enable_nestloop TO DEFAULT",
			table, addressColumns+sqltext.Each(x.locators(), ", %s", ""), x.diff, condition, x.atAddress("t"))
	case x.Table.Placement == "" && !x.Table.HasParts && x.Updated+x.Removed <= maxAddresses: // in the order of the pages, without a join
		return fmt.Sprintf(`DELETE FROM %s WHERE ctid = ANY (ARRAY(SELECT "nightload tid" FROM %s WHERE %s))`, table, x.diff, condition)
	}
	return fmt.Sprintf("DELETE FROM %s t USING %s d WHERE %s AND %s", table, x.diff, x.atAddress("t"), condition)
}
