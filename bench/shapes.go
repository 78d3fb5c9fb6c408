package main

import (
	"fmt"
	"strings"
)

// shapes times other kinds of table, each on a first load and on a night of 1%.
func shapes(s *shop) {
	const rest = "customer_id, status, amount, note, created_at, updated_at"
	var wide, wideColumns []string
	for i := range 20 {
		wide, wideColumns = append(wide, fmt.Sprintf("note || id AS n%d", i)), append(wideColumns, fmt.Sprintf("n%d text", i))
	}
	change := func() {
		s.each(func(p *program) { p.sql("VACUUM") })
		s.change(s.scattered(100))
	}
	for _, shape := range []struct{ name, staging, settings, list, alter string }{
		{name: "Ordinary"},
		{name: "Wide rows (900 bytes)", staging: "*, " + strings.Join(wide, ", ") + " FROM orders",
			alter: "ADD " + strings.Join(wideColumns, ", ADD ")},
		{name: "Text key", list: "note AS k, id, " + rest, alter: "DROP CONSTRAINT orders_pkey, ADD k text PRIMARY KEY"},
		{name: "Composite key", alter: "DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (id, created_at)"},
		{name: "History", settings: "-- @mode = 'history'\n",
			alter: "DROP CONSTRAINT orders_pkey, ADD valid_from timestamptz, ADD valid_to timestamptz, ADD PRIMARY KEY (id, valid_from)"},
		{name: "Deletes", settings: "-- @deletes = 'remove'\n"},
	} {
		files, schema := ordersFiles(), bareTable+indexes
		files["sql/dwh/orders.sql"] = shape.settings + "SELECT * FROM staging.orders"
		if shape.list != "" {
			files["sql/dwh/orders.sql"] = "SELECT " + shape.list + " FROM staging.orders"
			s.sql("src", "ALTER TABLE orders ALTER note SET NOT NULL, ADD CONSTRAINT by_note UNIQUE (note)")
		}
		if shape.staging != "" {
			files["sql/staging/orders.sql"] = "-- @source = 'src'\n-- @cursor = 'updated_at'\nSELECT " + shape.staging
		}
		if shape.alter != "" {
			schema += "\nALTER TABLE dwh.orders " + shape.alter + ";"
		}
		s.race(shape.name+": first load", "", nil, s.ours(project(schema, files), "run"))
		s.race(shape.name+": 1% changed", "", change, s.ours(nil, "run"))
		if shape.name == "Ordinary" {
			s.race("Verify", "", nil, s.ours(nil, "verify"))
		}
		s.sql("src", "ALTER TABLE orders DROP CONSTRAINT IF EXISTS by_note")
	}
}
