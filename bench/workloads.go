package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

func firstLoad(s *shop) {
	// The peers copy a table with its indexes.
	s.sql("src", "CREATE INDEX ON orders (customer_id); CREATE INDEX ON orders (status, created_at)")
	s.race("First load", ordersSum, nil,
		s.ours(func() { s.project(bareTable+indexes, copyFiles()) }, "run"), s.transforming(""), s.plain(s.newPlain, true), s.floor(),
		s.peer("pgloader", "public", "--with", prefetch, s.pgloaderURL("src"), s.pgloaderURL("peer")),
		s.peer("pgcopydb", "public", "clone", "--restart", "--dir", s.dir+"/pgcopydb", "--source", "dbname=src", "--target", "dbname=peer"))
}

// loaded gives both warehouses the whole table.
func (s *shop) loaded(files map[string]string, then ...string) {
	s.project(bareTable+indexes, files)
	s.nightload("run")
	s.newPlain()
	s.plain(nil, true, then...).run()
	s.vacuum()
}

// vacuum stands in for the day between two nights.
func (s *shop) vacuum() {
	s.sql("nightload", "VACUUM ANALYZE")
	s.sql("plain", "VACUUM ANALYZE")
}

func nights(s *shop) {
	s.loaded(ordersFiles())
	s.nightload("run")
	s.race("Nothing changed", ordersSum, nil, s.ours(nil, "run"))
	s.race("1% changed, scattered", ordersSum, func() { s.vacuum(); s.change(s.scattered(100)) }, s.ours(nil, "run"), s.plain(nil, false))
	s.race("Re-read of an unchanged table", ordersSum, s.vacuum, s.ours(nil, "run", "--full"), s.plain(nil, true))
	s.race("50% changed", ordersSum, func() { s.vacuum(); s.change(s.scattered(2)) }, s.ours(nil, "run"), s.plain(nil, false))
}

func backfill(s *shop) {
	chunked := []string{"backfill", "--select", "dwh.orders", "--from", "2020", "--to", "2023"}
	full := func(prepare func()) contender {
		c := s.ours(prepare, "run", "--full")
		c.name = "run --full"
		return c
	}
	empty := func() { s.project(bareTable+indexes, ordersFiles()) }
	s.race("Backfill in 37 chunks, empty table", ordersSum, nil, s.ours(empty, chunked...), full(empty))
	empty = func() { s.project(bareTable+indexes, copyFiles()) }
	s.race("The same, columns passed through", ordersSum, nil, s.ours(empty, chunked...), full(empty))
	s.sql("nightload", "VACUUM ANALYZE")
	s.race("Backfill in 37 chunks, loaded table", ordersSum, nil, s.ours(nil, chunked...), full(nil))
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
		files[fmt.Sprintf("sql/marts/m%d.sql", i)] = "-- @key = 'customer_id'\n-- @changes = { 'dwh.orders' = 'customer_id' }\n" + query
		rebuild = append(rebuild, fmt.Sprintf("DROP TABLE IF EXISTS marts.m%d; CREATE TABLE marts.m%[1]d AS %s", i, query))
		sums = append(sums, fmt.Sprintf("(SELECT sum(hashtextextended(t::text, 0)) FROM marts.m%d t)", i))
	}
	return rebuild, "SELECT " + strings.Join(sums, ", ")
}

func marts(s *shop) {
	files := ordersFiles()
	rebuild, checksum := withMarts(files)
	s.loaded(files, rebuild...)
	s.race("The newest 0.1% changed, six marts", checksum, func() { s.change(fmt.Sprint("id > ", s.rows-s.rows/1000)) }, s.ours(nil, "run"), s.plain(nil, false, rebuild...))
}

// scale gives ten times the rows the delta of marts.
func scale(small *shop) {
	s, files := small.newShop(10*small.rows), ordersFiles()
	withMarts(files)
	s.project(bareTable+indexes, files)
	once := *s.lab
	once.rounds = 1
	once.race("First load of ten times the rows", "SELECT", nil, once.ours(nil, "run", "--select", "dwh.orders"))
	s.nightload("run")
	s.sql("nightload", "VACUUM ANALYZE")
	s.race("The same delta on ten times the rows", "SELECT", func() { s.change(fmt.Sprint("id > ", s.rows-small.rows/1000)) }, s.ours(nil, "run"))
}

// manyTables makes n small tables in the source, and a project that loads them.
func (s *shop) manyTables(n int) {
	var source, schema []string
	files := map[string]string{}
	for i := range n {
		source = append(source, fmt.Sprintf("CREATE TABLE t%d (LIKE orders INCLUDING ALL); INSERT INTO t%[1]d SELECT * FROM orders WHERE id <= 1000", i))
		schema = append(schema, fmt.Sprintf("CREATE TABLE dwh.t%d (%s, PRIMARY KEY (id));", i, columns))
		files[fmt.Sprintf("sql/staging/t%d.sql", i)] = fmt.Sprintf("-- @source = 'src'\n-- @cursor = 'updated_at'\nSELECT * FROM t%d", i)
		files[fmt.Sprintf("sql/dwh/t%d.sql", i)] = fmt.Sprintf("SELECT * FROM staging.t%d", i)
	}
	s.sql("src", source...)
	s.project("CREATE SCHEMA dwh;\n"+strings.Join(schema, "\n"), files)
	s.nightload("run")
	s.nightload("run")
}

func idle(s *shop) {
	s.manyTables(200)
	s.race("Nothing changed, 200 tables", "SELECT", nil, s.ours(nil, "run"))
}

// month runs thirty nights with only autovacuum to tidy up.
func month(s *shop) {
	s.project(bareTable+indexes, ordersFiles())
	s.nightload("run")
	var times []float64
	var report []string
	for night := 1; night <= 30; night++ {
		s.change(s.scattered(100))
		s.settle()
		start := time.Now()
		s.nightload("run")
		if times = append(times, time.Since(start).Seconds()); night%5 == 0 {
			slices.Sort(times)
			report, times = append(report, fmt.Sprintf("night %d: %.2f s, %s MB", night, times[2], s.sql("nightload", "SELECT pg_total_relation_size('dwh.orders') >> 20"))), nil
		}
	}
	fmt.Printf("| Thirty nights of 1%% | | | %s |\n", strings.Join(report, "; "))
}
