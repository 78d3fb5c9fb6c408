package test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
)

func TestMariaDB(t *testing.T) {
	t.Parallel()
	db := startMariaDB(t)

	t.Run("values", func(t *testing.T) {
		w := newWorld(t, "-- sql/staging/v.sql --\nSELECT * FROM `v` # it's a comment\nWHERE note <> :'skip' OR note = \"it's \\\"\"", shared, shared)
		w.useSource("url = '" + db.url + "'")
		db.do(`CREATE TABLE v (big bigint unsigned, n int unsigned, flag tinyint(1), bits bit(64), span time(3), zero date, half datetime, at timestamp(6) NULL,
				f float, y year, e enum('a', 'b'), raw varbinary(4), latin varchar(4) CHARACTER SET latin1, note text);
			INSERT INTO v VALUES (18446744073709551615, 4294967295, 2, 18446744073709551615, '-838:59:58.5', '0000-00-00', '2024-00-01', '2024-11-03 06:30:00.5',
				16777216, 2024, 'b', x'00ff', 'é€', '')`)
		skip := []string{"run", "-p", `skip=\' OR 1`}
		w.says(0, "2 zero dates", skip...)
		w.want("SELECT * FROM staging.v", `18446744073709551615|4294967295|2|18446744073709551615|-838:59:58.5|∅|∅|2024-11-03 06:30:00.5+00|1.6777216e+07|2024|b|\x00ff|é€|`)
		w.want(stepSQL("staging.v", "detail->'zero_dates'"), "2")

		db.do(`UPDATE v SET note = 'a\0b'`)
		w.says(1, `column note of the row (big = "18446744073709551615"`, skip...)
		w.write("sql/staging/v.sql", "-- @clean = true\nSELECT note FROM v")
		w.run("run")
		w.want("SELECT * FROM staging.v", "ab")
		w.write("sql/staging/v.sql", "SELECT big,\n  nose FROM v")
		w.says(1, "sql/staging/v.sql:2:3: Unknown column", "run")
	})

	t.Run("late commits", func(t *testing.T) {
		w := newWorld(t, `
-- schema.sql --
CREATE TABLE dwh.by_id (id int PRIMARY KEY);
CREATE TABLE dwh.by_time (grp int UNIQUE, n bigint);
-- sql/staging/by_id.sql --
-- @cursor = "id"
SELECT l.id FROM late l;
-- sql/staging/by_time.sql --
-- @cursor = "at"
-- @lookback = 0
SELECT * FROM late;
-- sql/dwh/by_id.sql --
SELECT id FROM staging.by_id;
-- sql/dwh/by_time.sql --
SELECT grp, count(*) AS n FROM staging.by_time GROUP BY 1;
`, shared, shared)
		w.useSource("url = '" + db.url + "'")
		db.do("CREATE TABLE late (id int AUTO_INCREMENT PRIMARY KEY, grp int, at timestamp(6) DEFAULT current_timestamp(6)); INSERT INTO late (grp) VALUES (1), (NULL)")
		w.run("run")
		slow, err := db.BeginTx(context.Background(), nil)
		if err == nil {
			_, err = slow.Exec("INSERT INTO late (grp) VALUES (2)")
		}
		if err != nil {
			t.Fatal(err)
		}
		db.do("INSERT INTO late (grp) VALUES (1)")
		w.run("run")
		w.run("run")
		if err := slow.Commit(); err != nil {
			t.Fatal(err)
		}
		w.run("run")
		w.want("SELECT * FROM dwh.by_time ORDER BY 1", "1|2; 2|1; ∅|1")
		w.oracle()
		w.want(stepSQL("staging.by_id", "rows_read"), "1")
	})

	t.Run("add", func(t *testing.T) {
		w := newWorld(t, "", shared, shared)
		w.useSource("url = '" + db.url + "'")
		db.do("CREATE TABLE Stock (`Key` int PRIMARY KEY, Price decimal(8,2) NOT NULL, Seen timestamp DEFAULT now() ON UPDATE now()); INSERT INTO Stock (`Key`, Price) VALUES (1, 2)")
		w.says(0, "key key; cursor seen", "add", "src", "stock")
		w.run("run")
		w.want("SELECT key, price, pg_typeof(seen) FROM dwh.stock", "1|2.00|timestamp with time zone")
	})

	t.Run("the example", func(t *testing.T) {
		w := exampleWorld(t, "shop")
		db.do(command(t, w.dir+"/generate.sh"))
		w.env = append(w.env, "SHOP_URL="+db.url)
		w.run("run")
		w.want("SELECT count(*), sum(due) FROM marts.balances WHERE due > 0", "30|4665.00")
		if report := w.read("data/reports/unpaid.csv"); !strings.HasPrefix(report, "order_id,due\n10,10.50\n") {
			t.Error(report)
		}
		w.oracle()
	})
}

func exampleWorld(t *testing.T, name string) *world {
	t.Helper()
	w := newWorld(t, "", shared, shared)
	_ = os.Remove(w.dir + "/config.toml")
	command(t, "cp", "-R", "../examples/"+name+"/.", w.dir)
	w.env = append(w.env, "WAREHOUSE_URL="+w.warehouse.as("loader"))
	return w
}

func TestWeatherExample(t *testing.T) {
	t.Parallel()
	w := exampleWorld(t, "weather")
	command(t, w.dir+"/generate.sh")
	w.run("run", "--param", "year=2013")
	w.oracle("--param", "year=2013")
	w.run("run", "--param", "year=2014")
	w.want("SELECT count(*), sum(readings), min(coldest), max(hottest) FROM marts.yearly_extremes", "6|7992|-7.6|29.6")
	w.says(0, "no file is new or changed", "run", "--param", "year=2013")
}

func TestAPIExample(t *testing.T) {
	t.Parallel()
	tickets := 7
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer sesame" || r.URL.Path != "/tickets" {
			http.Error(w, "no", http.StatusForbidden)
			return
		}
		page := struct {
			Items []any   `json:"items"`
			Next  *string `json:"next"`
		}{Items: []any{}}
		id, _ := strconv.Atoi(r.FormValue("page"))
		for id++; id <= tickets && page.Next == nil; id++ {
			if at := fmt.Sprintf("2024-01-%02dT00:00:00Z", id); at >= r.FormValue("updated_since") {
				page.Items = append(page.Items, map[string]any{"id": id, "subject": "s", "updatedAt": at, "requester": map[string]string{"email": "a@example.com"}})
			}
			if len(page.Items) == 3 {
				page.Next = new(strconv.Itoa(id))
			}
		}
		_ = json.NewEncoder(w).Encode(page)
	}))
	defer api.Close()
	w := exampleWorld(t, "api")
	w.env = append(w.env, "API_URL="+api.URL, "API_TOKEN=wrong", "no_proxy=127.0.0.1")
	w.says(1, "403", "run")
	w.env = append(w.env, "API_TOKEN=sesame")
	w.run("run")
	tickets++
	w.run("run")
	w.want(stepSQL("dwh.tickets", "rows_read, (SELECT count(requester) FROM dwh.tickets)"), "2|8")
}

func TestSQLite(t *testing.T) {
	t.Parallel()
	db := newSQLite(t)
	w := newWorld(t, "-- sql/staging/v.sql --\n-- @cursor = 'changed'\nSELECT *, n * 2 AS twice FROM [v] WHERE note <> :'skip'", shared, shared)
	w.useSource(fmt.Sprintf("url = %q", db.url))
	db.do(`CREATE TABLE v (id integer PRIMARY KEY, n int, price numeric(10,2), r real, ok boolean, at datetime, raw blob, note text, changed text);
		INSERT INTO v VALUES (1, 4611686018427387903, 0.99, 0.1 + 0.2, 1, '2024-01-01T12:00:00+02:00', x'00ff', 'a', '2024-01-01 10:00'),
			(2, NULL, 3, 1e300, 'false', 1704067200, x'', 'b', '2024-01-02T10:00:00Z')`)
	args := []string{"run", "-p", `skip=\'`}
	w.run(args...)
	w.want("SELECT * FROM staging.v ORDER BY id", `1|4611686018427387903|0.99|0.30000000000000004|t|2024-01-01 10:00:00|\x00ff|a|2024-01-01 10:00:00|9223372036854775806; `+
		`2|∅|3|1e+300|f|2024-01-01 00:00:00|\x|b|2024-01-02 10:00:00|∅`)

	db.do("UPDATE v SET at = iif(id = 1, '2024-01-01 23:59:59.9999999', '2024-01-01 12:00:00.5 +0100 CET')")
	w.run(append(args, "--full")...)
	w.want("SELECT at FROM staging.v ORDER BY id", "2024-01-01 23:59:59.999999; 2024-01-01 11:00:00.5")

	db.do("UPDATE v SET n = 'many' WHERE id = 2")
	w.says(1, `column n of the row (id = 2, n = "many", price = 3): "many" is not of type bigint`, args...)
	w.write("sql/staging/v.sql", "-- @clean = true\nSELECT n, 'a' || char(0) || 'b' AS note FROM v WHERE id = 2")
	w.says(0, "2 values cleaned", "run")
	w.want("SELECT * FROM staging.v", "∅|ab")
}
