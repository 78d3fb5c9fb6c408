package main

import (
	"fmt"
	"strconv"
	"strings"
)

// mart is a query with no settings.
type mart struct{ name, query string }

// warehouse is a project whose marts are timed beside rebuilding them with CREATE TABLE AS.
type warehouse struct {
	*lab
	schema string
	files  map[string]string // but for the marts'
	marts  []mart
}

// addTable adds the files that copy a source's table, which needs no settings but its cursor and, if it loses rows, deletes.
func (w *warehouse) addTable(name, cursor, deletes string) {
	w.files["sql/staging/"+name+".sql"] = fmt.Sprintf("-- @source = 'src'\n-- @cursor = '%s'\nSELECT * FROM %s", cursor, name)
	w.files["sql/dwh/"+name+".sql"] = deletes + "SELECT * FROM staging." + name
}

// create makes an empty warehouse, with the indexes that the program drafts for itself.
func (w *warehouse) create(p *program) {
	project(w.schema, w.files)(p)
	for _, m := range w.marts {
		p.write("sql/marts/"+m.name+".sql", m.query)
	}
	p.run("migrate", "draft")
	p.run("migrate", "up")
}

// checksum compares by value, under which 1.0 and 1.00 are equal.
func (w *warehouse) checksum(schema string) string {
	var sums []string
	for _, m := range w.marts {
		sums = append(sums, fmt.Sprintf("SELECT '%s', count(*), sum(hash_record_extended(t, 0)) FROM %s.%[1]s t", m.name, schema))
	}
	return strings.Join(sums, " UNION ALL ") + " ORDER BY 1"
}

// martTimes is one mart's seconds in each round.
type martTimes struct {
	refreshed, rebuilt []float64
	way                string // in the last round
}

// rebuild makes the marts afresh, one after another, from the tables and indexes that nightload has just loaded.
// It notes their times beside those of nightload's steps.
func (w *warehouse) rebuild(times []martTimes) field {
	const clock = "SELECT extract(epoch FROM clock_timestamp())"
	subject := w.programs[0]
	statements := []string{clock}
	for _, m := range w.marts {
		statements = append(statements, "CREATE TABLE rebuilt."+m.name+" AS "+m.query, clock)
	}
	prepare := func() {
		subject.sql("DROP SCHEMA IF EXISTS rebuilt CASCADE", "CREATE SCHEMA rebuilt")
		for i, m := range w.marts {
			step := subject.sql(`SELECT extract(epoch FROM duration), concat_ws(': ', coalesce(detail->>'way', status), detail->>'why')
				FROM etl.step_log WHERE step = 'marts.` + m.name + "' AND " + lastRun)
			seconds, way, _ := strings.Cut(step, "|")
			times[i].refreshed = append(times[i].refreshed, number(seconds))
			times[i].way = way
		}
	}
	run := func() {
		clocks := strings.Fields(subject.sql(statements...))
		for i := range w.marts {
			times[i].rebuilt = append(times[i].rebuilt, number(clocks[i+1])-number(clocks[i]))
		}
	}
	return field{{name: "rebuilding the marts", prepare: prepare, run: run, database: subject.name, checksum: w.checksum("rebuilt")}}
}

// beside races nightload with rebuilding, adds each mart's time and way to the appendix, and returns nightload's time.
func (w *warehouse) beside(workload string, before func(), ours field) float64 {
	times := make([]martTimes, len(w.marts))
	medians := w.race(workload, w.checksum("marts"), before, ours, w.rebuild(times))
	w.appendix += "\n" + workload + "\n\n| Mart | Its step | Rebuilding | Ratio | Way |\n|---|---|---|---|---|\n"
	for i, t := range times {
		refreshed, rebuilt := median(t.refreshed), median(t.rebuilt)
		w.appendix += fmt.Sprintf("| %s | %.3f s | %.3f s | %.2fx | %s |\n", w.marts[i].name, refreshed, rebuilt, rebuilt/refreshed, t.way)
	}
	return medians[0]
}

// firstLoad times the first load, and prints how much the programs then store.
func (w *warehouse) firstLoad(title string) {
	w.race(title+": first load", w.checksum("marts"), nil, w.ours(w.create, "run"))
	for _, p := range w.programs {
		fmt.Printf("| %s: size | | | %s: private tables %s, dwh %s, marts %s |\n",
			title, p.name, p.megabytes(sizeOf("etl")), p.megabytes(sizeOf("dwh")), p.megabytes(sizeOf("marts")))
	}
}

// sizeOf is a query for the bytes of a schema's tables, with their indexes.
func sizeOf(schema string) string {
	return "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r' AND relnamespace = '" + schema + "'::regnamespace"
}

func number(text string) float64 { return must(strconv.ParseFloat(text, 64)) }

// percentages are those of -changed.
func percentages() []float64 {
	var list []float64
	for text := range strings.SplitSeq(*changed, ",") {
		list = append(list, number(text))
	}
	return list
}
