package main

import (
	"fmt"
	"log"
	"strings"
	"time"
)

// The table of every workload: seven columns, a primary key and three more indexes.
const (
	columns = `id bigint NOT NULL, customer_id int NOT NULL, status text NOT NULL, amount numeric(12,2) NOT NULL,
		note text, created_at timestamptz NOT NULL, updated_at timestamptz NOT NULL`
	bareTable = "CREATE SCHEMA dwh; CREATE TABLE dwh.orders (" + columns + ");"
	indexes   = `ALTER TABLE dwh.orders ADD PRIMARY KEY (id); CREATE INDEX ON dwh.orders (customer_id);
		CREATE INDEX ON dwh.orders (status, created_at); CREATE INDEX ON dwh.orders (updated_at);`
	lowerStatus = "SELECT id, customer_id, lower(status) AS status, amount, note, created_at, updated_at FROM staging.orders"
	ordersSum   = "SELECT count(*), sum(hashtextextended(t::text, 0)) FROM dwh.orders t"
)

// shop is the source, and the night that it has reached.
type shop struct {
	*lab
	rows  int
	night time.Time
}

func (l *lab) newShop(rows int) *shop {
	l.recreate("src", fmt.Sprintf(`CREATE TABLE orders (%s);
		INSERT INTO orders SELECT i, abs(hashint4(i)) %% %d, (ARRAY['new', 'paid', 'shipped', 'returned'])[1 + abs(hashint4(-i)) %% 4],
			abs(hashint4(i + 7)) %% 100000 / 100.0, md5(i::text), at, at + abs(hashint4(i + 9)) %% 86400 * interval '1 second'
		FROM generate_series(1, %d) i, LATERAL (SELECT timestamptz '2020-01-01' + i::float8 / %[3]d * interval '1000 days') t(at);
		ALTER TABLE orders ADD PRIMARY KEY (id); CREATE INDEX ON orders (updated_at)`, columns, rows/10, rows), "VACUUM ANALYZE orders")
	return &shop{l, rows, time.Date(2023, 1, 1, 0, 0, 0, 0, time.UTC)}
}

// change updates rows at times spread over the next day.
func (s *shop) change(where string) {
	s.night = s.night.AddDate(0, 0, 1)
	s.sql("src", "UPDATE orders SET amount = amount + 1, updated_at = "+during(s.night)+" WHERE "+where, "VACUUM ANALYZE orders")
}

// during is SQL for a time of the day, which depends on the row's id.
func during(day time.Time) string {
	return fmt.Sprintf("timestamptz '%s' + id::bigint * 7919 %% 86400 * interval '1 second'", day.Format(time.DateOnly))
}

// scattered picks about one row in n, others each night.
func (s *shop) scattered(n int) string {
	return fmt.Sprintf("hashint8(id + %d) %% %d = 0", s.night.Unix(), n)
}

func ordersFiles() map[string]string {
	return map[string]string{
		"sql/staging/orders.sql": "-- @source = 'src'\n-- @cursor = 'updated_at'\nSELECT * FROM orders",
		"sql/dwh/orders.sql":     lowerStatus,
	}
}

// copyFiles pass the columns through, as the files that "nightload add" writes do, and as the peers do.
func copyFiles() map[string]string {
	files := ordersFiles()
	files["sql/dwh/orders.sql"] = "SELECT id, customer_id, status, amount, note, created_at, updated_at FROM staging.orders"
	return files
}

// transforming is a first load that must go through staging.
func (l *lab) transforming(url string) field {
	return l.ours(readingFrom(url, project(bareTable+indexes, ordersFiles())), "run").with("with lower(status)")
}

func (s *shop) newPlain() {
	s.recreate("plain", bareTable+indexes+"CREATE SCHEMA marts; CREATE SCHEMA staging; CREATE UNLOGGED TABLE staging.orders ("+columns+")")
}

// plain is what a DBA writes by hand: a text COPY pipe into unlogged staging,
// then DELETE and INSERT with the indexes kept. It is told where tonight's rows begin.
func (s *shop) plain(prepare func(), whole bool, then ...string) field {
	return other("plain", prepare, func() {
		where := ""
		if !whole {
			where = " WHERE updated_at >= '" + s.night.Format(time.DateOnly) + "'"
		}
		s.pipe("src", "COPY (SELECT * FROM orders"+where+") TO STDOUT", "plain", "TRUNCATE staging.orders; COPY staging.orders FROM STDIN")
		const replace = "DELETE FROM dwh.orders t USING staging.orders s WHERE t.id = s.id; INSERT INTO dwh.orders " + lowerStatus
		s.sql("plain", append([]string{replace}, then...)...)
	}, "plain")
}

// floor is the least that the server can do: a binary COPY pipe into a bare table, then the index builds.
func (s *shop) floor() field {
	return other("floor", func() { s.recreate("floor", bareTable) }, func() {
		s.pipe("src", "COPY orders TO STDOUT (FORMAT binary)", "floor", "COPY dwh.orders FROM STDIN (FORMAT binary)")
		s.sql("floor", indexes)
	}, "floor")
}

// With its default of 100,000, pgloader runs out of its own heap.
const prefetch = "prefetch rows = 10000"

func (l *lab) pgloaderURL(database string) string {
	return "pgsql://postgres@unix:" + l.socket + ":5432/" + database
}

// peer is another program, which leaves its copy of the table in the given schema of a new database.
func (l *lab) peer(name, schema string, args ...string) field {
	return other(name, func() { l.recreate("peer") }, func() {
		if out := output(l.command(name, args...)); strings.Contains(out, " ERROR ") { // pgloader exits 0 all the same
			log.Panic(out)
		}
		l.sql("peer", "CREATE SCHEMA dwh; CREATE VIEW dwh.orders AS TABLE "+schema+".orders")
	}, "peer")
}
