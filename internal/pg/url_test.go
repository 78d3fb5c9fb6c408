package pg

import (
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
