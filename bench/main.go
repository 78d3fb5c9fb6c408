// Command bench times nightload beside other ways to do the same work, on one server.
package main

import (
	"flag"
	"fmt"
	"regexp"
)

var verbose = flag.Bool("v", false, "print every time, and nightload's step log")

func main() {
	rows := flag.Int("rows", 2_000_000, "rows in the table")
	rounds := flag.Int("rounds", 3, "times to run each workload")
	only := flag.String("only", "first|nights|marts|idle", "a regular expression for the groups to run; the others are backfill, files, mysql, shapes, far, month and scale")
	binary := flag.String("binary", "bin/nightload", "the program to time")
	flag.Parse()

	l := newLab(*binary, *rounds)
	defer l.close()
	fmt.Printf("%d rows, median of %d, %s\n\n", *rows, *rounds, l.sql("admin", "SELECT 'PostgreSQL ' || current_setting('server_version')"))
	fmt.Println("| Workload | nightload | Its memory | Others (their time / nightload's) |\n|---|---|---|---|")
	for _, group := range []struct {
		name string
		run  func(*shop)
	}{{"first", firstLoad}, {"nights", nights}, {"marts", marts}, {"idle", idle}, {"backfill", backfill},
		{"files", fileSources}, {"mysql", mySQL}, {"shapes", shapes}, {"far", far}, {"month", month}, {"scale", scale}} {
		if regexp.MustCompile(*only).MatchString(group.name) {
			group.run(l.newShop(*rows))
		}
	}
}
