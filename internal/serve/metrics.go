package serve

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"nightload/internal/etl"
	"nightload/internal/loader"
)

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// gauges collects samples in Prometheus's text format, which wants each metric's together.
type gauges struct {
	project string
	names   []string
	text    map[string]*strings.Builder
}

// set adds a sample; value is a number, a bool or a time, and nil adds nothing.
func (g *gauges) set(name, help, label, of string, value any) {
	switch v := value.(type) {
	case bool:
		value = map[bool]int{true: 1}[v]
	case *time.Time:
		if v == nil {
			return
		}
		value = v.Unix()
	}
	if g.text[name] == nil {
		g.names, g.text[name] = append(g.names, name), &strings.Builder{}
		fmt.Fprintf(g.text[name], "# HELP nightload_%s %s\n# TYPE nightload_%[1]s gauge\n", name, help)
	}
	labels := `project="` + labelEscaper.Replace(g.project) + `"`
	if label != "" {
		labels += "," + label + `="` + labelEscaper.Replace(of) + `"`
	}
	fmt.Fprintf(g.text[name], "nightload_%s{%s} %v\n", name, labels, value)
}

// metrics come from the warehouse, so every instance gives the same, and runs made by hand count.
func (s *Server) metrics(w http.ResponseWriter, r *http.Request) {
	status := &loader.Status{}
	err := s.read(r.Context(), true, func(l *loader.Loader) error {
		found, err := l.Status(r.Context(), s.Clock.Now())
		if err == nil {
			status = found
		}
		return err
	})
	g := &gauges{project: s.current().Config.Name, text: map[string]*strings.Builder{}}
	g.set("warehouse_up", "Whether the warehouse answered.", "", "", err == nil)
	for _, j := range status.Jobs { // "job" is a label of Prometheus's own
		g.set("job_failed", "Whether the job's last run failed.", "name", j.Name, j.Failed)
		g.set("job_overdue", "Whether the job is overdue.", "name", j.Name, j.Overdue)
		g.set("job_last_success_timestamp_seconds", "When the job last succeeded.", "name", j.Name, j.LastSuccess)
		g.set("job_next_run_timestamp_seconds", "When the job is next due.", "name", j.Name, j.Next)
		if j.LastRun != nil {
			g.set("job_running", "Whether the job is running.", "name", j.Name, j.LastRun.Status == etl.Running)
			g.set("job_duration_seconds", "How long the job's last run took.", "name", j.Name, j.LastRun.Seconds)
		}
	}
	for _, t := range status.Tables {
		g.set("table_failed", "Whether the table's last load failed.", "step", t.Step, t.Status == etl.Failed)
		g.set("table_stale", "Whether the table has missed a due load.", "step", t.Step, t.Stale)
		g.set("table_last_success_timestamp_seconds", "When the table was last brought up to date.", "step", t.Step, t.LastSuccess)
		g.set("table_duration_seconds", "How long the table's last load took.", "step", t.Step, t.Seconds)
		if t.Rows != nil {
			g.set("table_rows", "The table's rows; an estimate from 10,000 up.", "step", t.Step, *t.Rows)
		}
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	for _, name := range g.names {
		fmt.Fprint(w, g.text[name])
	}
}
