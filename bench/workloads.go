package main

import (
	"fmt"
	"strings"
)

func firstLoad(s *shop) {
	// The peers copy a table with its indexes.
	s.sql("src", "CREATE INDEX ON orders (customer_id); CREATE INDEX ON orders (status, created_at)")
	s.race("First load", ordersSum, nil,
		s.ours(project(bareTable+indexes, copyFiles()), "run"), s.transforming(""), s.plain(s.newPlain, true), s.floor(),
		s.peer("pgloader", "public", "--with", prefetch, s.pgloaderURL("src"), s.pgloaderURL("peer")),
		s.peer("pgcopydb", "public", "clone", "--restart", "--dir", s.dir+"/pgcopydb", "--source", "dbname=src", "--target", "dbname=peer"))
}

// loaded fills every warehouse with the whole table.
func (s *shop) loaded(files map[string]string, then ...string) {
	s.each(project(bareTable+indexes, files))
	s.each(running("run"))
	s.newPlain()
	s.plain(nil, true, then...)[0].run()
	s.vacuum()
}

// vacuum stands in for the day between two nights.
func (s *shop) vacuum() {
	s.each((*program).vacuum)
	s.sql("plain", "VACUUM ANALYZE")
}

func nights(s *shop) {
	s.loaded(ordersFiles())
	s.each(running("run"))
	changeOneIn := func(n int) func() {
		return func() {
			s.vacuum()
			s.change(s.scattered(n))
		}
	}
	s.race("Nothing changed", ordersSum, nil, s.ours(nil, "run"))
	s.race("1% changed, scattered", ordersSum, changeOneIn(100), s.ours(nil, "run"), s.plain(nil, false))
	s.race("Re-read of an unchanged table", ordersSum, s.vacuum, s.ours(nil, "run", "--full"), s.plain(nil, true))
	s.race("50% changed", ordersSum, changeOneIn(2), s.ours(nil, "run"), s.plain(nil, false))
}

func backfill(s *shop) {
	race := func(workload string, prepare func(*program)) {
		s.race(workload, ordersSum, nil, s.ours(prepare, "backfill", "--select", "dwh.orders", "--from", "2020", "--to", "2023"),
			s.ours(prepare, "run", "--full").with("run --full"))
	}
	race("Backfill in 37 chunks, empty table", project(bareTable+indexes, ordersFiles()))
	race("The same, columns passed through", project(bareTable+indexes, copyFiles()))
	s.each((*program).vacuum)
	race("Backfill in 37 chunks, loaded table", nil)
}

var martColumns = []string{
	"count(*) AS orders, sum(amount) AS revenue",
	"min(created_at) AS first_order, max(created_at) AS last_order",
	"round(avg(amount), 2) AS mean, max(amount) AS largest",
	"count(*) FILTER (WHERE status = 'returned') AS returns",
	"count(DISTINCT status) AS statuses",
	"sum(amount) FILTER (WHERE created_at >= '2022-01-01') AS recent",
}

// withMarts adds six per-customer marts, and gives the statements that rebuild them by hand and a checksum of them all.
func withMarts(files map[string]string) (rebuild []string, checksum string) {
	var sums []string
	for i, list := range martColumns {
		query := "SELECT customer_id, " + list + " FROM dwh.orders GROUP BY 1"
		files[fmt.Sprintf("sql/marts/m%d.sql", i)] = query
		rebuild = append(rebuild, fmt.Sprintf("DROP TABLE IF EXISTS marts.m%d; CREATE TABLE marts.m%[1]d AS %s", i, query))
		sums = append(sums, fmt.Sprintf("(SELECT sum(hashtextextended(t::text, 0)) FROM marts.m%d t)", i))
	}
	return rebuild, "SELECT " + strings.Join(sums, ", ")
}

func marts(s *shop) {
	files := ordersFiles()
	rebuild, checksum := withMarts(files)
	s.loaded(files, rebuild...)
	change := func() { s.change(fmt.Sprint("id > ", s.rows-s.rows/1000)) }
	s.race("The newest 0.1% changed, six marts", checksum, change, s.ours(nil, "run"), s.plain(nil, false, rebuild...))
}

// scale applies the delta of marts to ten times the rows.
func scale(small *shop) {
	s, files := small.newShop(10*small.rows), ordersFiles()
	withMarts(files)
	s.each(project(bareTable+indexes, files))
	once := *s.lab
	once.rounds = 1
	once.race("First load of ten times the rows", "", nil, once.ours(nil, "run", "--select", "dwh.orders"))
	s.each(running("run"))
	s.each((*program).vacuum)
	change := func() { s.change(fmt.Sprint("id > ", s.rows-small.rows/1000)) }
	s.race("The same delta on ten times the rows", "", change, s.ours(nil, "run"))
}

// manyTables makes n small tables in the source, and a project that loads them.
func (s *shop) manyTables(n int) {
	var source, schema []string
	files := map[string]string{}
	for i := range n {
		source = append(source, fmt.Sprintf(`CREATE TABLE t%d (LIKE orders INCLUDING ALL);
			INSERT INTO t%[1]d SELECT * FROM orders WHERE id <= 1000`, i))
		schema = append(schema, fmt.Sprintf("CREATE TABLE dwh.t%d (%s, PRIMARY KEY (id));", i, columns))
		files[fmt.Sprintf("sql/staging/t%d.sql", i)] = fmt.Sprintf("-- @source = 'src'\n-- @cursor = 'updated_at'\nSELECT * FROM t%d", i)
		files[fmt.Sprintf("sql/dwh/t%d.sql", i)] = fmt.Sprintf("SELECT * FROM staging.t%d", i)
	}
	s.sql("src", source...)
	s.each(project("CREATE SCHEMA dwh;\n"+strings.Join(schema, "\n"), files))
	s.each(running("run"))
	s.each(running("run"))
}

func idle(s *shop) {
	s.manyTables(200)
	s.race("Nothing changed, 200 tables", "", nil, s.ours(nil, "run"))
}

func month(s *shop) {
	s.each(project(bareTable+indexes, ordersFiles()))
	s.each(running("run"))
	s.thirtyNights("Thirty nights of 1%", "pg_total_relation_size('dwh.orders')", func() { s.change(s.scattered(100)) })
}
