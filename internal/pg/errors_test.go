package pg

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

func TestTransientServerErrors(t *testing.T) {
	for _, c := range []struct {
		code, message string
		want          bool
	}{
		{"40P01", "deadlock detected", true},
		{"57P01", "terminating connection due to administrator command", true},
		{"08006", "connection to the remote node loader@w1:5432 failed", true},
		{"XX000", "SSL SYSCALL error: EOF detected", true},
		{"XX000", "SSL connection has been closed unexpectedly", true},
		{"XX000", "server closed the connection unexpectedly", true},
		{"XX000", "failure on connection marked as essential: w1:5432", true},
		{"58030", "failed to COPY to shard 102008 on w1:5432", true},
		{"58030", "could not read block 0 in file", false},
		{"XX000", "cache lookup failed for type 1", false},
		{"P0001", "SSL SYSCALL error: raised by a function", false},
		{"22P02", `invalid input syntax for type integer: "failure on connection marked as essential"`, false},
		{"08P01", "invalid message format", false},
		{"55P03", "canceling statement due to lock timeout", false},
	} {
		err := fmt.Errorf("step: %w", failed("SELECT", &pgconn.PgError{Code: c.code, Message: c.message}))
		if got := Transient(err); got != c.want {
			t.Errorf("%s %s: Transient is %t", c.code, c.message, got)
		}
	}
}
