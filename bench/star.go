package main

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// starTable is a table of the star schema. In its SQL, {NAME} is the number of rows that a table started with.
type starTable struct {
	name    string
	rows    int // at scale 1
	columns string
	values  string // of a new row, from its id
	update  string
	grows   bool // half of a night's changes are new rows
}

// The dimensions' updates are to columns that marts group by.
var starTables = []starTable{
	{
		name: "stores", rows: 1000, columns: "name text NOT NULL, region text NOT NULL",
		values: "'Store ' || id, 'Region ' || draw(id, 1, 12)",
		update: "region = 'Region ' || draw(id, {night}, 12)",
	},
	{
		name: "products", rows: 20_000,
		columns: "name text NOT NULL, category text NOT NULL, brand text NOT NULL, cost numeric(8,2) NOT NULL",
		values:  "'Product ' || id, 'Category ' || draw(id, 2, 25), 'Brand ' || draw(id, 3, 300), draw(id, 4, 5000) / 100.0",
		update:  "cost = cost + 0.1, category = 'Category ' || draw(id, {night}, 25)",
	},
	{
		name: "customers", rows: 75_000, columns: "name text NOT NULL, email text, country text NOT NULL, segment text NOT NULL",
		values: "'Customer ' || id, md5(id::text) || '@example.com', 'Country ' || draw(id, 5, 30), 'Segment ' || draw(id, 6, 5)",
		update: "segment = 'Segment ' || draw(id, {night}, 5)",
	},
	{
		name: "orders", rows: 600_000, grows: true,
		columns: "customer_id int NOT NULL, store_id int, ordered_on date NOT NULL, status text NOT NULL, shipping numeric(8,2) NOT NULL",
		values: `draw(id, 7, {customers}), CASE WHEN draw(id, 8, 5) > 1 THEN draw(id, 9, {stores}) END,
			date '2020-01-01' + (id * 1095.0 / {orders})::int, ` + orderStatus + `[draw(id, 10, 6)], draw(id, 11, 1500) / 100.0`,
		update: "shipping = shipping + 1, status = " + orderStatus + "[draw(id, {night}, 6)]",
	},
	{
		name: "order_lines", rows: 1_800_000, grows: true,
		columns: "order_id int NOT NULL, product_id int NOT NULL, quantity int NOT NULL, price numeric(8,2) NOT NULL",
		values:  "(id + 2) / 3, draw(id, 12, {products}), draw(id, 13, 5), 20 + draw(id, 14, 8000) / 100.0",
		update:  "quantity = quantity % 5 + 1",
	},
}

const orderStatus = "(ARRAY['new', 'paid', 'shipped', 'shipped', 'shipped', 'returned'])"

// drawFunction returns a number from 1 to n that depends on an id and a salt.
const drawFunction = `CREATE FUNCTION draw(id int, salt int, n int) RETURNS int IMMUTABLE LANGUAGE sql
	RETURN 1 + (hashint4extended(id, salt) & 2147483647) % n`

// star is a shop's star schema, and the night that its source has reached.
type star struct {
	warehouse
	scale float64
	night int
}

func (l *lab) newStar(scale float64) *star {
	s := &star{warehouse: warehouse{lab: l, schema: "CREATE SCHEMA dwh;\n", files: map[string]string{}, marts: starMarts}, scale: scale}
	l.recreate("src", drawFunction)
	for _, t := range starTables {
		definition := fmt.Sprintf("%s (id int PRIMARY KEY, %s, updated_at timestamptz NOT NULL)", t.name, t.columns)
		s.schema += "CREATE TABLE dwh." + definition + ";\n"
		s.addTable(t.name, "updated_at", "")
		fill := fmt.Sprintf(`INSERT INTO %s SELECT id, %s, timestamptz '2020-01-01' + id::float8 / %d * interval '1095 days'
			FROM generate_series(1, %[3]d) id`, t.name, s.expand(t.values), t.rowsAt(scale))
		l.sql("src", "CREATE TABLE "+definition, fill, "CREATE INDEX ON "+t.name+" (updated_at)", "VACUUM ANALYZE "+t.name)
	}
	return s
}

func (t starTable) rowsAt(scale float64) int { return int(math.Ceil(float64(t.rows) * scale)) }

func (s *star) expand(sql string) string {
	for _, t := range starTables {
		sql = strings.ReplaceAll(sql, "{"+t.name+"}", fmt.Sprint(t.rowsAt(s.scale)))
	}
	return strings.ReplaceAll(sql, "{night}", fmt.Sprint(100+s.night))
}

// change changes a percentage of every table's rows, and at least one. Updates are scattered over the whole table.
func (s *star) change(percent float64) {
	s.night++
	stamp := during(time.Date(2023, 1, 1+s.night, 0, 0, 0, 0, time.UTC))
	for _, t := range starTables {
		updates := t.rowsAt(s.scale * percent / 100)
		if t.grows {
			updates = t.rowsAt(s.scale * percent / 200)
			s.sql("src", fmt.Sprintf(`INSERT INTO %s SELECT id, %s, %s
				FROM (SELECT max(id) FROM %[1]s) m, generate_series(m.max + 1, m.max + %[4]d) id`,
				t.name, s.expand(t.values), stamp, updates))
		}
		// Multiples of a large prime fall on different rows.
		s.sql("src", fmt.Sprintf(`UPDATE %s SET %s, updated_at = %s
			WHERE id IN (SELECT 1 + (i * 15485863::bigint + draw(%d, 0, %d)) %% %[5]d FROM generate_series(1, %d) i)`,
			t.name, s.expand(t.update), stamp, s.night, t.rowsAt(s.scale), updates))
	}
	s.sql("src", "VACUUM ANALYZE")
}

// nightOf times whole nights, extract included, and returns nightload's median.
func (s *star) nightOf(workload string, percent float64) float64 {
	return s.beside(workload, func() {
		s.each((*program).vacuum)
		s.change(percent)
	}, s.ours(nil, "run"))
}

func starSchema(l *lab) {
	s := l.newStar(*factor)
	s.firstLoad("Star")
	for i, percent := range percentages() {
		s.nightOf(fmt.Sprintf("Star: %g%% of every table changed", percent), percent)
		if i == 0 { // before the large changes have left their mark on the tables
			s.thirtyNights(fmt.Sprintf("Star: thirty nights of %g%%, private tables", percent), sizeOf("etl"), func() { s.change(percent) })
			s.nightOf("Star: the nights after those", percent)
		}
	}
}

// growth makes as many changes to five times the rows.
func growth(l *lab) {
	night := func(workload string, times float64) float64 {
		s := l.newStar(times * *factor)
		s.each(s.create)
		s.each(running("run"))
		return s.nightOf(workload, 0.1/times)
	}
	small := night("Growth: 0.1% of the star changed", 1)
	large := night("Growth: as many changes, five times the rows", 5)
	fmt.Printf("| Growth: the second time / the first | %.2fx | | |\n", large/small)
}
