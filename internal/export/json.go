package export

import (
	"bufio"
	"context"
)

func (j Job) writeJSONLines(ctx context.Context, w *bufio.Writer) (int64, error) {
	return j.each(ctx, []string{"row_to_json(r.*)"}, func(values [][]byte) error {
		line := values[0]
		for i, c := range line {
			if c == '\n' || c == '\r' { // a json column keeps those between its values
				line[i] = ' '
			}
		}
		_, _ = w.Write(line) // its error stays for the next call
		return w.WriteByte('\n')
	})
}
