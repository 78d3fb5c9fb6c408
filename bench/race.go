package main

import (
	"cmp"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"
)

// contender is one way to do a workload.
type contender struct {
	name     string
	prepare  func() // not timed; may be nil
	run      func()
	database string // where its result must then agree with the first contender's; empty for nowhere
	checksum string // if not the workload's
}

// field is one way to do a workload, with a contender for each build if that way is nightload.
type field []contender

// ours runs a command of nightload, after prepare unless that is nil.
func (l *lab) ours(prepare func(*program), args ...string) field {
	var f field
	for _, p := range l.programs {
		c := contender{name: p.name, run: func() { p.run(args...) }, database: p.name}
		if prepare != nil {
			c.prepare = func() { prepare(p) }
		}
		f = append(f, c)
	}
	return f
}

// with adds to the contenders' names how they differ from the first of their row.
func (f field) with(difference string) field {
	for i := range f {
		f[i].name += " " + difference
	}
	return f
}

func other(name string, prepare, run func(), database string) field {
	return field{{name: name, prepare: prepare, run: run, database: database}}
}

// race times the contenders in turn, round after round, and prints and returns their medians.
// before, if not nil, starts each round; checksum, if not empty, compares the results.
func (l *lab) race(workload, checksum string, before func(), fields ...field) []float64 {
	contenders := slices.Concat(fields...)
	times := make([][]float64, len(contenders))
	subject := l.programs[0]
	subject.peakMB = 0
	for range l.rounds {
		if before != nil {
			before()
		}
		for i, seconds := range l.round(workload, checksum, contenders) {
			times[i] = append(times[i], seconds)
		}
	}
	var medians []float64
	var others []string
	for i, c := range contenders {
		medians = append(medians, median(times[i]))
		others = append(others, fmt.Sprintf("%s %.2f s (%.2fx)", c.name, medians[i], medians[i]/medians[0]))
	}
	fmt.Printf("| %s | %.2f s | %d MB | %s |\n", workload, medians[0], subject.peakMB, strings.Join(others[1:], ", "))
	if *verbose {
		fmt.Println(times, "\n", subject.sql(`SELECT step, duration, rows_read, rows_written, detail->'seconds'
			FROM etl.step_log WHERE `+lastRun+" ORDER BY started_at LIMIT 40"))
	}
	return medians
}

// round times each contender once.
func (l *lab) round(workload, checksum string, contenders []contender) []float64 {
	var times []float64
	want := ""
	for _, c := range contenders {
		if c.prepare != nil {
			c.prepare()
		}
		times = append(times, l.time(c.run))
		if c.database == "" || checksum == "" {
			continue
		}
		got := l.sql(c.database, cmp.Or(c.checksum, checksum))
		want = cmp.Or(want, got)
		if got != want {
			log.Panicf("%s: %s has the result\n%s\nand %s has\n%s", workload, c.name, got, contenders[0].name, want)
		}
	}
	return times
}

// time returns the seconds that run takes, once earlier background work has ended.
func (l *lab) time(run func()) float64 {
	for l.sql("admin", "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'autovacuum worker'") != "0" {
		time.Sleep(200 * time.Millisecond)
	}
	l.sql("admin", "CHECKPOINT")
	start := time.Now()
	run()
	return time.Since(start).Seconds()
}

func median(times []float64) float64 { return slices.Sorted(slices.Values(times))[len(times)/2] }

// thirtyNights runs with only autovacuum to clean up. For every five nights it prints the median time, and a size in bytes as MB.
func (l *lab) thirtyNights(workload, size string, change func()) {
	times := make([][]float64, len(l.programs))
	reports := make([][]string, len(l.programs))
	for night := 1; night <= 30; night++ {
		change()
		for i, p := range l.programs {
			times[i] = append(times[i], l.time(func() { p.run("run") }))
			if night%5 == 0 {
				reports[i] = append(reports[i], fmt.Sprintf("night %d: %.2f s, %s", night, median(times[i][night-5:]), p.megabytes(size)))
			}
		}
	}
	for i, p := range l.programs {
		fmt.Printf("| %s | | | %s: %s |\n", workload, p.name, strings.Join(reports[i], "; "))
	}
}

func (p *program) megabytes(bytes string) string {
	return p.sql("SELECT round(("+bytes+") / 1048576.0, 1)") + " MB"
}
