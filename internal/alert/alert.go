// Package alert tells people and monitors how jobs went.
package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"time"

	"nightload/internal/project"
)

// The events.
const (
	Failure  = "failure"
	Recovery = "recovery"
	Overdue  = "overdue"
)

const timeout = 10 * time.Second

// Alert is one event of a job.
type Alert struct {
	Event   string `json:"event"`
	Project string `json:"project"`
	Job     string `json:"job"`
	RunID   int64  `json:"run_id,omitempty"`
	Text    string `json:"text"`
}

// Send delivers the alert to the project's webhook and command, each whatever becomes of the other.
func (a Alert) Send(ctx context.Context, p *project.Project) error {
	var errs []error
	if hook := p.Config.Alerts.Webhook; hook != "" {
		// In Slack's markup, <...> would make a link or a mention out of an error's text.
		escaped := a
		escaped.Text = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(a.Text)
		body, _ := json.Marshal(escaped)
		errs = append(errs, call(ctx, "the webhook", http.MethodPost, hook, body))
	}
	if len(p.Config.Alerts.Command) > 0 {
		errs = append(errs, a.run(ctx, p))
	}
	return errors.Join(errs...)
}

func (a Alert) run(ctx context.Context, p *project.Project) error {
	ctx, cancel := context.WithTimeout(ctx, 3*timeout)
	defer cancel()
	argv := p.Config.Alerts.Command
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdin, cmd.WaitDelay = p.Dir, strings.NewReader(a.Text+"\n"), time.Second
	cmd.Env = append(p.Env.Environ(), "NIGHTLOAD_EVENT="+a.Event, "NIGHTLOAD_PROJECT="+a.Project, "NIGHTLOAD_JOB="+a.Job,
		fmt.Sprint("NIGHTLOAD_RUN_ID=", a.RunID), "NIGHTLOAD_TEXT="+a.Text)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("the alert command: %w %.300s", err, bytes.TrimSpace(out))
	}
	return nil
}

// Heartbeat fetches a job's heartbeat URL, if it has one.
func Heartbeat(ctx context.Context, job *project.Job) error {
	if job.Heartbeat == "" {
		return nil
	}
	return call(ctx, "the heartbeat", http.MethodGet, job.Heartbeat, nil)
}

// call makes a request, trying three times unless it is refused. Its errors leave out the URL, which is a secret.
func call(ctx context.Context, what, method, address string, body []byte) (err error) {
	client := http.Client{Timeout: timeout}
	defer client.CloseIdleConnections()
	for attempt := range 3 {
		time.Sleep(time.Duration(attempt) * 500 * time.Millisecond)
		var request *http.Request
		var response *http.Response
		if request, err = http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body)); err == nil {
			request.Header.Set("Content-Type", "application/json")
			response, err = client.Do(request)
		}
		if failure, ok := errors.AsType[*url.Error](err); ok {
			if err = failure.Err; failure.Timeout() {
				break // it may have arrived
			}
			continue
		}
		_ = response.Body.Close()
		if response.StatusCode < 300 {
			return nil
		}
		if err = errors.New(response.Status); response.StatusCode < 500 && response.StatusCode != http.StatusTooManyRequests {
			break
		}
	}
	return fmt.Errorf("%s: %w", what, err)
}
