package migrate

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/sqltext"
)

var (
	statementMark = regexp.MustCompile(`(?i)^--\s*\+goose\s+statement(begin|end)\b`)
	endsLine      = regexp.MustCompile(`;[ \t]*(--.*)?\n`)
)

// Try runs a migration's Up section in c's transaction, for a trial that is rolled
// back. What would end that transaction, or cannot run in one, is left out.
func (f *File) Try(ctx context.Context, c *pg.Conn) error {
	var edits []sqltext.Edit
	atomic := false // inside BEGIN ATOMIC, END closes a function's body
	for _, statement := range f.up.Split(";") {
		first, last := statement[0], statement[len(statement)-1]
		if first.Is("begin", "start", "commit", "rollback", "abort", "vacuum") || first.Is("end") && !atomic {
			edits = append(edits, sqltext.Edit{From: first.Pos, To: last.End()})
		}
		atomic = !first.Is("end") && (atomic || slices.ContainsFunc(statement, func(t sqltext.Token) bool { return t.Is("atomic") }))
		for _, t := range statement {
			if t.Is("concurrently") {
				edits = append(edits, sqltext.Edit{From: t.Pos, To: t.End()})
			}
			if t.Kind == sqltext.String && endsLine.MatchString(t.Text) && !f.inStatementMarks(t.Pos) {
				return f.SQL.Errorf(first.Pos, "%s", cutStatement)
			}
		}
	}
	up := *f.SQL
	up.Code = f.up
	q := up.Render(edits...)
	return pg.Locate(c.Exec(ctx, f.unwatchSQL()+q.Text+"\n; RESET ROLE; RESET search_path"), q, nil)
}

func (f *File) inStatementMarks(pos int) (inside bool) {
	for _, c := range f.SQL.Comments {
		if m := statementMark.FindStringSubmatch(c.Text); m != nil && c.Pos < pos {
			inside = strings.EqualFold(m[1], "begin")
		}
	}
	return inside
}
