package files

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/big"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"nightload/internal/location"
	"nightload/internal/project"
	"nightload/internal/source"
)

// Command is a program that prints rows.
type Command struct {
	Project *project.Project
	Config  *project.Source
}

// Describe implements source.Source.
func (c *Command) Describe(_ context.Context, shape *source.Shape) error {
	shape.Format, shape.Identity = source.TextFormat, "command"
	return shape.SetCursor()
}

// Extract implements source.Source. The output is kept until the program has
// ended well, so that nothing of a failed one is read.
func (c *Command) Extract(ctx context.Context, req source.Request, w io.Writer) (source.Outcome, error) {
	step, started := req.Shape.Step, time.Now()
	output, err := location.Scratch()
	if err != nil {
		return source.Outcome{}, err
	}
	defer output.Close()
	if err := c.run(ctx, req, output); err != nil {
		return source.Outcome{}, step.Errorf("%w", err)
	}
	again := func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(output, 0, math.MaxInt64)), nil }
	in := input{name: "the output of " + c.Config.Command[0], again: again}
	in.body, _ = again()
	start := make([]byte, 64)
	n, _ := output.ReadAt(start, 0)
	if in.format = cmp.Or(step.Format, project.CSV); step.Format == "" && bytes.IndexAny(bytes.TrimSpace(start[:n]), "{[") == 0 {
		in.format = project.JSONLines
	}
	out, err := in.load(ctx, req, w)
	if cursor := req.Shape.Cursor; req.SetsWatermark() && cursor.IsTime() {
		out.Ceiling = source.LocalCeiling(cursor, started)
	} else if req.SetsWatermark() {
		_, highest := cursor.Extremes()
		out.Ceiling, _ = new(big.Rat).SetString(highest)
	}
	return out, err
}

func (c *Command) run(ctx context.Context, req source.Request, output *os.File) error {
	argv, window := c.Config.Command, req.Window
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	complaint := &tail{}
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c.Project.Dir, output, complaint, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that its children can be stopped with it
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	params, _ := json.Marshal(req.Shape.Params)
	by := cmp.Or(window.By, req.Shape.Cursor, &source.Cursor{})
	cmd.Env = append(c.Project.Env.Environ(), "NIGHTLOAD_STEP="+req.Shape.Step.Table.Name, "NIGHTLOAD_COLUMNS="+strings.Join(req.Shape.Names(), ","),
		"NIGHTLOAD_CURSOR="+by.Column, "NIGHTLOAD_SINCE="+bound(by, window.From), "NIGHTLOAD_UNTIL="+bound(by, window.To), "NIGHTLOAD_PARAMS="+string(params))
	for name, value := range req.Shape.Params {
		cmd.Env = append(cmd.Env, "NIGHTLOAD_PARAM_"+strings.ToUpper(name)+"="+value)
	}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w%s", argv[0], err, strings.TrimRight(strings.ReplaceAll("\n"+string(complaint.text), "\n", "\n  "), " \n"))
	}
	return nil
}

// bound spells a window's end as ISO 8601, or as a number. It is empty where there is none.
func bound(by *source.Cursor, value *big.Rat) string {
	if value == nil {
		return ""
	}
	return strings.NewReplacer(" ", "T", "+00", "Z").Replace(by.Format(value))
}

// tail keeps the end of what is written to it.
type tail struct{ text []byte }

func (t *tail) Write(b []byte) (int, error) {
	t.text = append(t.text, b...)
	t.text = t.text[max(0, len(t.text)-2000):]
	return len(b), nil
}

// Release implements source.Source.
func (c *Command) Release() {}

// Close implements source.Source.
func (c *Command) Close() {}
