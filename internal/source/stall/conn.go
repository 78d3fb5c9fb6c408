// Package stall tells a source that has stopped answering from one that is only slow.
package stall

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"
)

// Probe asks the server, on another connection, whether a session is working on
// a statement. Where the server answers but cannot tell, it reports true.
type Probe func(context.Context) (working bool)

// Conn is a connection that closes itself when a read has waited for the timeout and its session is not working.
// Time spent outside Read does not count, so a slow warehouse is never taken for a stalled source.
type Conn struct {
	net.Conn
	timeout time.Duration

	mu      sync.Mutex
	timer   *time.Timer
	probe   Probe
	reads   int64 // finished ones
	reading bool
	suspect bool // the last probe during this read found the session not working
	err     error
}

// Watch wraps a connection. A timeout of 0 waits for ever. Until SetProbe is called, any silence that long is a stall.
func Watch(conn net.Conn, timeout time.Duration) *Conn {
	c := &Conn{Conn: conn, timeout: timeout}
	c.timer = time.AfterFunc(time.Hour, c.check)
	c.timer.Stop()
	return c
}

// SetProbe says how to ask about the connection's session.
func (c *Conn) SetProbe(probe Probe) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.probe = probe
}

// Err is the error that a stall closed the connection with, or nil. It is a network error, so it counts as transient.
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *Conn) Read(b []byte) (int, error) {
	if c.timeout == 0 {
		return c.Conn.Read(b)
	}
	c.mu.Lock()
	c.reading, c.suspect = true, false
	c.timer.Reset(c.timeout / 2)
	c.mu.Unlock()

	n, err := c.Conn.Read(b)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer.Stop()
	c.reading = false
	c.reads++
	if c.err != nil {
		return n, c.err
	}
	return n, err
}

// check runs at each half of the timeout. It takes two probes in a row to show a
// stall, since one may find the session idle just as its answer is on the way.
func (c *Conn) check() {
	c.mu.Lock()
	probe, read, reading := c.probe, c.reads, c.reading
	c.mu.Unlock()
	if !reading {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), max(c.timeout/2, 3*time.Second))
	defer cancel()
	working := probe != nil && probe(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.reads != read:
	case working || !c.suspect:
		c.suspect = !working
		c.timer.Reset(c.timeout / 2)
	default:
		const message = "the source has stalled: it sent nothing for %s (stall_timeout), and is not working on the query"
		c.err = &net.OpError{Op: "read", Err: fmt.Errorf(message, c.timeout)}
		_ = c.Close()
	}
}

// Local reports whether the other end is on this machine.
func (c *Conn) Local() bool {
	address, isTCP := c.RemoteAddr().(*net.TCPAddr)
	return !isTCP || address.IP.IsLoopback()
}
