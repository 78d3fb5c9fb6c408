package warehouse

import (
	"context"
	"slices"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// RunScript runs a script mart in c's transaction, and counts the rows that its statements changed.
func RunScript(ctx context.Context, c *pg.Conn, step *project.Step, params project.Params) (deleted, written int64, err error) {
	q, err := step.Query(params)
	if err != nil {
		return 0, 0, err
	}
	tags, err := c.Script(ctx, q.Text)
	var statements []int // the index of each one's first token
	for i, t := range step.File.Code {
		if !t.Is(";") && (i == 0 || step.File.Code[i-1].Is(";")) {
			statements = append(statements, i)
		}
	}
	if err != nil {
		// Without a position of its own, the error is in the statement after the last that finished.
		return 0, 0, pg.LocateAt(pg.Locate(err, q, advice), step.File, step.File.Code[statements[min(len(tags), len(statements)-1)]].Pos)
	}
	for i, tag := range tags {
		switch {
		case tag.Delete():
			deleted += tag.RowsAffected()
		case tag.Insert(), tag.Update(), strings.HasPrefix(tag.String(), "MERGE"),
			tag.Select() && i < len(statements) && step.File.Code[statements[i]].Is("create"):
			written += tag.RowsAffected()
		}
	}
	return deleted, written, nil
}

// TryScript checks a script's statements in c's transaction, moving no rows. It
// runs those that define what later ones may use, plans queries, and parses the rest.
func TryScript(ctx context.Context, c *pg.Conn, step *project.Step, params project.Params) error {
	for _, statement := range step.File.Code.Split(";") {
		part, file := *step, *step.File
		part.File, file.Code = &file, statement
		q, err := part.Query(params)
		if err != nil {
			return err
		}
		has := func(words ...string) bool {
			return slices.ContainsFunc(statement[:min(5, len(statement))], func(t sqltext.Token) bool { return t.Is(words...) })
		}
		switch first := statement[0]; {
		case first.Is("select", "with", "insert", "update", "delete", "merge") && (!first.Is("select") || len(statement.Split("into")) == 1):
			_, err = c.Explain(ctx, q.Text)
		case first.Is("select"):
			_, err = c.Describe(ctx, q.Text)
			return pg.Locate(err, q, advice) // what follows may use the table that it would fill
		case first.Is("create") && has("table", "materialized") && len(statement.Split("as")) > 1 && !statement[len(statement)-1].Is("data"):
			err = c.Exec(ctx, q.Text+"\nWITH NO DATA")
		case first.Is("create", "drop", "alter", "set") && !has("index"):
			err = c.Exec(ctx, q.Text)
		default:
			_, err = c.Describe(ctx, q.Text)
		}
		if err != nil {
			return pg.LocateAt(pg.Locate(err, q, advice), step.File, statement[0].Pos)
		}
	}
	return c.Exec(ctx, "RESET ROLE; RESET search_path")
}
