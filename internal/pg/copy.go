package pg

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
)

// CopyTo runs sql, which has one COPY ... TO STDOUT, and writes once per message. It returns the last statement's number of rows.
func (c *Conn) CopyTo(ctx context.Context, w io.Writer, sql string) (int64, error) {
	tag, err := c.raw().CopyTo(ctx, w, sql)
	return tag.RowsAffected(), failed(sql, err)
}

var errReceiverStopped = errors.New("the receiving COPY stopped")

// CopyFrom runs sql, a COPY ... FROM STDIN, on what produce writes. produce
// returns how many rows it wrote; the COPY fails unless all of them arrived.
func (c *Conn) CopyFrom(ctx context.Context, sql string, produce func(context.Context, io.Writer) (int64, error)) (int64, error) {
	r, w := io.Pipe()
	producing, stop := context.WithCancel(ctx)
	defer stop()
	// A blocked pipe ignores the context.
	defer context.AfterFunc(ctx, func() { r.CloseWithError(context.Cause(ctx)) })()

	type outcome struct {
		rows int64
		err  error
	}
	done := make(chan outcome, 1)
	go func() {
		buffered := bufio.NewWriterSize(w, 64<<10) // COPY TO writes once per row
		rows, err := produce(producing, buffered)
		if err == nil {
			err = buffered.Flush()
		}
		done <- outcome{rows, err}
		w.CloseWithError(err) // a plain Close would commit the rows so far
	}()
	tag, err := c.raw().CopyFrom(ctx, r, sql)

	var sent outcome
	select {
	case sent = <-done:
	default: // the receiver failed first
		stop()
		r.CloseWithError(errReceiverStopped)
		<-done
	}
	switch {
	case sent.err != nil:
		return 0, sent.err
	case err != nil:
		return 0, failed(sql, err)
	case tag.RowsAffected() != sent.rows:
		return 0, fmt.Errorf("%d rows were sent but %d arrived", sent.rows, tag.RowsAffected())
	}
	return sent.rows, nil
}
