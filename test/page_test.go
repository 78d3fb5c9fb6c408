package test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// browse returns a page's DOM after its scripts have run for some seconds of the browser's time.
func browse(t *testing.T, url string) string {
	t.Helper()
	args := []string{"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--user-data-dir=" + scratch + "/chromium", "--virtual-time-budget=3500", "--dump-dom", url}
	if os.Geteuid() == 0 {
		args = append([]string{"--no-sandbox"}, args...)
	}
	out, err := exec.Command(program(t, "chromium", "chromium-browser", "google-chrome"), args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func TestPage(t *testing.T) {
	t.Parallel()
	const hostile = `</pre><img src=x onerror="document.title=1"><script>document.body.remove()</script>`
	w := newWorld(t, gated, shared, shared)
	w.write("sql/marts/<b id=\"x\">.sql", "SELECT '"+hostile+"'::int AS n")
	_, url := w.serve(t)
	if page := browse(t, url); !strings.Contains(page, "No runs yet") {
		t.Error(page)
	}
	p := w.stopAtGate("run")
	w.await(stepSQL("dwh.t", "status"), "running")

	running := browse(t, url+"/runs/1")
	if !strings.Contains(running, `<svg class="running">`) || !strings.Contains(running, `id="offline" class="state failed" hidden`) {
		t.Error(running)
	}
	w.end("gate")
	w.expect(1, p)
	for path, want := range map[string]string{
		"/":                                 `<g class="failed">`,
		"/runs/1":                           "&lt;/pre&gt;&lt;img",
		"/steps/marts.%3Cb%20id=%22x%22%3E": "SELECT '&lt;/pre&gt;",
	} {
		page := browse(t, url+path)
		if !strings.Contains(page, want) || regexp.MustCompile(`<img|<b id|<script>|(src|href)="https?:`).MatchString(page) {
			t.Errorf("%s:\n%s", path, page)
		}
	}
	request(t, 404, "GET", url+"/runs/9", "", nil)
	request(t, 405, "POST", url+"/runs", "", nil)
}

// TestTutorial runs the tutorial's commands, as they stand.
func TestTutorial(t *testing.T) {
	t.Parallel()
	seed, _ := os.ReadFile("../seed/shop.sql")
	text, _ := os.ReadFile("../docs/tutorial.md")
	w := newWorld(t, "-- source.sql --\n"+string(seed), shared, shared)
	script := "set -ex\n"
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		script += block[1]
	}
	cmd := exec.Command("bash", "-c", script)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "PATH="+scratch+"/bin:"+os.Getenv("PATH"),
		"SOURCE_URL="+w.source.as("reader"), "WAREHOUSE_URL="+w.warehouse.as("loader"))
	w.expect(0, launch(t, cmd))
	w.want("SELECT count(*) > 100, (SELECT status FROM etl.run_log WHERE job = 'nightly') FROM marts.customer_sales", "t|ok")
}
