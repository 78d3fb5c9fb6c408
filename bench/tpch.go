package main

import (
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// The kit's licence keeps its schema, queries and data out of this repository: all are read from the folder that -tpch names.

const tpchTitle = "Derived from TPC-H"

var tpchTables = []struct{ name, key string }{
	{"region", "r_regionkey"}, {"nation", "n_nationkey"}, {"supplier", "s_suppkey"}, {"part", "p_partkey"},
	{"partsupp", "ps_partkey, ps_suppkey"}, {"customer", "c_custkey"}, {"orders", "o_orderkey"}, {"lineitem", "l_orderkey, l_linenumber"},
}

// kit is the folder of a TPC-H kit.
type kit string

// tool runs one of the kit's programs at the chosen scale.
func (k kit) tool(name, variable string, args ...string) string {
	dir := filepath.Join(string(k), "dbgen")
	cmd := exec.Command(filepath.Join(dir, name), append([]string{"-s", fmt.Sprint(*factor)}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), variable)
	return output(cmd)
}

// data returns the kit's folder for the tables at the chosen scale, such as sf1, which it fills the first time.
func (k kit) data() string {
	dir := filepath.Join(string(k), fmt.Sprint("sf", *factor))
	if _, err := os.Stat(dir); err != nil {
		check(os.MkdirAll(dir+".new", 0o755))
		k.tool("dbgen", "DSS_PATH="+dir+".new", "-f", "-q")
		check(os.Rename(dir+".new", dir))
	}
	return dir
}

var (
	sqlComment   = regexp.MustCompile(`--.*`)
	dayPrecision = regexp.MustCompile(`\bday \(3\)`) // which PostgreSQL does not take
	rowLimit     = regexp.MustCompile(`^(?:limit|set rowcount|where rownum <=) (-?\d+)`)
)

// query returns a query with its default parameters, and the view that it needs, if any.
func (k kit) query(n int) (query, view string) {
	text := k.tool("qgen", "DSS_QUERY=queries", "-d", fmt.Sprint(n))
	text = dayPrecision.ReplaceAllString(sqlComment.ReplaceAllString(text, ""), "day")
	for statement := range strings.SplitSeq(text, ";") {
		statement = strings.TrimSpace(statement)
		limit := rowLimit.FindStringSubmatch(statement) // qgen prints it as a statement of its own
		switch {
		case strings.HasPrefix(statement, "create view"):
			view = statement + ";\n"
		case strings.HasPrefix(statement, "select"):
			query = statement
		case limit != nil && limit[1] != "-1":
			query += "\nlimit " + limit[1]
		}
	}
	return query, view
}

// newTPCH fills the source from the kit. Each table gets a primary key, and a revision as its cursor.
func (l *lab) newTPCH(k kit) *warehouse {
	tables := string(must(os.ReadFile(filepath.Join(string(k), "dbgen", "dss.ddl"))))
	data := k.data()
	w := &warehouse{lab: l, files: map[string]string{}}
	w.schema = "CREATE SCHEMA dwh;\n" + strings.ReplaceAll(tables, "CREATE TABLE ", "CREATE TABLE dwh.") + "\n"
	l.recreate("src", tables)
	for _, t := range tpchTables {
		l.sql("src", fmt.Sprintf(`\copy %s FROM PROGRAM 'sed "s/|$//" "%s/%[1]s.tbl"' (DELIMITER '|')`, t.name, data),
			fmt.Sprintf("ALTER TABLE %s ADD revision bigserial, ADD PRIMARY KEY (%s); CREATE INDEX ON %[1]s (revision)", t.name, t.key))
		// The queries name the tables without a schema.
		w.schema += fmt.Sprintf(`ALTER TABLE dwh.%s ADD revision bigint, ADD PRIMARY KEY (%s);
			CREATE VIEW public.%[1]s AS SELECT * FROM dwh.%[1]s;`+"\n", t.name, t.key)
		deletes := ""
		if t.name == "orders" || t.name == "lineitem" {
			deletes = "-- @deletes = 'remove'\n-- @allow_removal = true\n"
		}
		w.addTable(t.name, "revision", deletes)
	}
	// Without this index, rebuilding queries 17 and 20 scans lineitem once for each part.
	w.schema += "CREATE INDEX ON dwh.lineitem (l_partkey, l_suppkey);\n"
	for n := 1; n <= 22; n++ {
		query, view := k.query(n)
		w.schema += view
		w.marts = append(w.marts, mart{fmt.Sprintf("q%02d", n), query})
	}
	l.sql("src", "CREATE TABLE spare_orders (LIKE orders); CREATE TABLE spare_lineitem (LIKE lineitem)")
	return w
}

// exchangeOrders deletes some orders with their lines, and inserts those that it deleted the time before.
const exchangeOrders = `
	CREATE TEMP TABLE leaving AS SELECT o_orderkey AS key FROM orders ORDER BY hashint4extended(o_orderkey, %d) LIMIT %d;
	ANALYZE leaving;
	UPDATE spare_orders SET revision = nextval('orders_revision_seq');
	UPDATE spare_lineitem SET revision = nextval('lineitem_revision_seq');
	INSERT INTO orders TABLE spare_orders;
	INSERT INTO lineitem TABLE spare_lineitem;
	TRUNCATE spare_orders, spare_lineitem;
	WITH gone AS (DELETE FROM orders WHERE o_orderkey IN (TABLE leaving) RETURNING *) INSERT INTO spare_orders TABLE gone;
	WITH gone AS (DELETE FROM lineitem WHERE l_orderkey IN (TABLE leaving) RETURNING *) INSERT INTO spare_lineitem TABLE gone`

func tpch(l *lab) {
	if *tpchKit == "" {
		log.Panic("the group tpch needs -tpch FOLDER")
	}
	w := l.newTPCH(kit(must(filepath.Abs(*tpchKit))))
	l.appendix += "\nThe figures derived from TPC-H are not comparable to published TPC-H results.\n"
	total := number(l.sql("src", "SELECT count(*) FROM orders"))
	night := 0
	exchange := func(percent float64) {
		night++
		orders := int(math.Ceil(total * percent / (100 + percent))) // a percentage of those that are not spare
		l.sql("src", fmt.Sprintf(exchangeOrders, night, orders), "VACUUM ANALYZE")
	}
	for i, percent := range percentages() {
		exchange(percent) // so that there are as many to insert
		if i == 0 {
			w.firstLoad(tpchTitle)
		} else {
			l.each(running("run"))
		}
		change := func() {
			l.each((*program).vacuum)
			exchange(percent)
		}
		workload := fmt.Sprintf("%s: %g%% of orders inserted and %[2]g%% deleted", tpchTitle, percent)
		w.beside(workload+", the whole night", change, l.ours(nil, "run"))
		w.beside(workload+", the marts alone", change, l.ours(running("run", "--select", "dwh.*"), "run", "--select", "marts.*"))
	}
}
