package migrate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing/fstest"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/pressly/goose/v3"

	"nightload/internal/pg"
	"nightload/internal/sqltext"
)

const cutStatement = "goose cuts this statement at a semicolon inside it: put -- +goose StatementBegin on the line before it and -- +goose StatementEnd after it"

// runGoose runs the store's file. goose gets the decoded text, since it does
// not know byte order marks.
func runGoose(ctx context.Context, db *sql.DB, s *store, up bool) error {
	err := db.QueryRowContext(ctx, "SELECT coalesce(array_agg(object), '{}') FROM ("+objectsSQL+") o").Scan(pgtype.NewMap().SQLScanner(&s.before))
	if err != nil {
		return err
	}
	files := fstest.MapFS{s.file.Name: {Data: []byte(s.file.SQL.Text)}}
	provider, err := goose.NewProvider(goose.DialectCustom, db, files, goose.WithStore(s))
	if err == nil {
		_, err = provider.ApplyVersion(ctx, s.file.Version, up)
	}
	return err
}

// lastFailure remembers the statement that failed, which goose's errors leave out.
type lastFailure struct {
	running string
	err     *pg.Error
}

func (t *lastFailure) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	t.running = data.SQL
	return ctx
}

func (t *lastFailure) TraceQueryEnd(_ context.Context, _ *pgx.Conn, data pgx.TraceQueryEndData) {
	if server, ok := errors.AsType[*pgconn.PgError](data.Err); ok {
		t.err = &pg.Error{PgError: server, Statement: t.running}
	}
}

// explain places goose's error in the file.
func (t *lastFailure) explain(f *File, up bool, err error) error {
	if t.err == nil {
		return fmt.Errorf("%s: %w", f.SQL.Path, err)
	}
	statement, from := strings.TrimSpace(t.err.Statement), 0
	if !up {
		from = f.down.At(0).Pos
	}
	start := strings.Index(f.SQL.Text[from:], statement)
	if start < 0 { // goose took out a comment line
		first, _, _ := strings.Cut(statement, "\n")
		start = strings.Index(f.SQL.Text[from:], first)
	}
	if start < 0 {
		return fmt.Errorf("%s: %w", f.SQL.Path, t.err)
	}
	runes := []rune(t.err.Statement)
	offset := len(string(runes[:min(len(runes), max(0, int(t.err.Position)-1))]))
	if _, _, cut := sqltext.Lex(statement); cut != nil {
		return f.SQL.Errorf(from+start, "%s", cutStatement)
	}
	return f.SQL.Errorf(from+start+offset, "%w", t.err)
}
