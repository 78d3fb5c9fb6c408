package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// program is a build of nightload. Its name is also that of its project's folder and of its warehouse.
type program struct {
	lab          *lab
	name, binary string
	peakMB       int64 // of its runs since this was last reset
}

func (l *lab) addProgram(name, binary string) {
	l.programs = append(l.programs, &program{lab: l, name: name, binary: must(filepath.Abs(binary))})
}

// each does the same to every program, untimed.
func (l *lab) each(do func(*program)) {
	for _, p := range l.programs {
		do(p)
	}
}

// project returns what writes a project with default settings, and migrates a new warehouse for it.
func project(schema string, files map[string]string) func(*program) {
	return func(p *program) {
		check(os.RemoveAll(filepath.Join(p.lab.dir, p.name)))
		p.lab.recreate(p.name)
		p.configure("sources.src.url = '${SOURCE:-dbname=src}'\nsources.files.url = 'file:../files'\n")
		p.write("migrations/00001_schema.sql", "-- +goose Up\n"+schema)
		for path, text := range files {
			p.write(path, text)
		}
		p.run("migrate", "up")
	}
}

// running returns what runs a command.
func running(args ...string) func(*program) {
	return func(p *program) { p.run(args...) }
}

// readingFrom returns what prepares a program, if prepare is not nil, and points it at a source. Empty means the lab's own.
func readingFrom(url string, prepare func(*program)) func(*program) {
	return func(p *program) {
		if prepare != nil {
			prepare(p)
		}
		p.write(".env", "SOURCE="+url)
	}
}

func (p *program) configure(sources string) {
	config := fmt.Sprintf("name = 'bench'\nwarehouse.url = 'dbname=%s'\n", p.name)
	if *workers > 0 {
		config += fmt.Sprintf("workers = %d\n", *workers)
	}
	p.write("config.toml", config+sources)
}

func (p *program) write(path, text string) {
	path = filepath.Join(p.lab.dir, p.name, path)
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, []byte(text), 0o644))
}

func (p *program) run(args ...string) {
	cmd := p.lab.command(p.binary, append(args, "--config", p.name+"/config.toml")...)
	output(cmd)
	p.peakMB = max(p.peakMB, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10)
}

func (p *program) sql(statements ...string) string { return p.lab.sql(p.name, statements...) }

// vacuum stands in for the day between two nights.
func (p *program) vacuum() { p.sql("VACUUM ANALYZE") }

// lastRun narrows a query of the step log.
const lastRun = "run_id = (SELECT max(run_id) FROM etl.run_log)"
