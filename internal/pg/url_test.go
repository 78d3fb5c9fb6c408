package pg

import (
	"fmt"
	"strings"
	"testing"
)

func TestPasswordsStayOutOfSight(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://u:hunter%402@h:5/db?sslmode=disable":      "postgres://u@h:5/db?sslmode=disable",
		"postgres://h/db?password=hunter%402&sslmode=disable": "postgres://h/db?sslmode=disable",
		"host=h password = 'hunter@2' user=u":                 "host=h  user=u",
	} {
		if rest, password, err := SplitPassword(url); rest != want || password != "hunter@2" {
			t.Errorf("%s: got %q and %q (%v)", url, rest, password, err)
		}
		if strings.Contains(Redact(url), "hunter") {
			t.Error(Redact(url))
		}
	}
}

func TestRedact(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://u@h/db?passwd=hunter&sslmode=require":   "postgres://u@h/db?passwd=***&sslmode=require",
		"postgres://h/db?sslmode=require&pasword=hun&ter":   "postgres://h/db?sslmode=require&pasword=***",
		"mysql://u:hunter@h/db?tls=true&Pwd=hunter":         "mysql://u:***@h/db?tls=true&Pwd=***",
		"host=h sslpassword = 'hunter user=two' user=u":     "host=h sslpassword=*** user=u",
		"s3://b/p?endpoint=http://127.0.0.1&secret=hun ter": "s3://b/p?endpoint=http://127.0.0.1&secret=***",
		"file:data/year=2024":                               "file:data/year=2024",
	} {
		if got := Redact(url); got != want {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
}

func TestLibpqOptions(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://h/db?sslmode=disable&keepalives=0&keepalives_idle=5&gssencmode=disable": "h:5432",

		"postgres:///db?hostaddr=127.0.0.2&sslmode=require":    "127.0.0.2:5432 as ",
		"host=a,b hostaddr=127.0.0.2, port=1,2 sslmode=prefer": "127.0.0.2:1 as a, 127.0.0.2:1, b:2 as b, b:2",
		"host=a,b hostaddr=127.0.0.2":                          "hostaddr has 1 addresses for 2 hosts",
		"host=a hostaddr=b":                                    "hostaddr takes IP addresses",
		"host=a keepalives_idle=soon":                          "keepalives_idle must be a whole number",
		"host=a ssl_min_protocol_version=1.3":                  "ssl_min_protocol_version must be TLSv1,",
		"host=a ssl_max_protocol_version=TLSv1":                "ssl_max_protocol_version is below",
		"host=a sslcrl=list.pem":                               "the connection option sslcrl cannot be honoured",
		"host=a requirepeer=postgres":                          "the connection option requirepeer cannot be honoured",
		"host=a load_balance_hosts=yes":                        "the connection option load_balance_hosts cannot be honoured",
	} {
		if got := attempts(t, url); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
	orders := map[string]bool{}
	for range 100 {
		orders[attempts(t, "host=a,b port=1 sslmode=prefer load_balance_hosts=random")] = true
	}
	if len(orders) != 2 || !orders["b:1 as b, b:1, a:1 as a, a:1"] {
		t.Errorf("the hosts are tried in these orders: %v", orders)
	}
	t.Setenv("PGGSSENCMODE", "require")
	if got := attempts(t, "host=a"); !strings.Contains(got, "gssencmode (from PGGSSENCMODE)") {
		t.Error(got)
	}
}

// attempts spells the addresses that a URL leads to, each with its name for TLS, or else the error.
func attempts(t *testing.T, url string) string {
	config, err := ParseURL(url)
	if err != nil {
		return err.Error()
	}
	for name := range config.ConnConfig.RuntimeParams {
		if _, ok := libpqOptions[name]; ok {
			t.Errorf("%s: %s would be sent to the server", url, name)
		}
	}
	var all []string
	for _, host := range hostsOf(&config.ConnConfig.Config) {
		for _, attempt := range host {
			text := fmt.Sprint(attempt.Host, ":", attempt.Port)
			if attempt.TLSConfig != nil {
				text += " as " + attempt.TLSConfig.ServerName
			}
			all = append(all, text)
		}
	}
	return strings.Join(all, ", ")
}
