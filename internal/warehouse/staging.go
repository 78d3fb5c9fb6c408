package warehouse

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/big"
	"regexp"
	"slices"
	"strconv"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

// Extract is what a staging table holds.
type Extract struct {
	source.Request
	source.Outcome
	// Greatest is the greatest cursor value read that is not above the ceiling, or nil.
	Greatest *big.Rat
	// Digest identifies the rows of a step that has no cursor.
	Digest string
	token  string
}

// Table is the staging table.
func (e *Extract) Table() sqltext.Name { return e.Shape.Step.Table }

// Reader is a source's Extract.
type Reader func(context.Context, source.Request, io.Writer) (source.Outcome, error)

// ShapeStaging makes a step's staging table have the shape's columns.
func (w *Warehouse) ShapeStaging(ctx context.Context, c *pg.Conn, shape *source.Shape) error {
	name := shape.Step.Table
	table, err := LoadTable(ctx, c, name)
	if err != nil {
		return err
	}
	if table == nil {
		return create(ctx, c, "UNLOGGED TABLE", name, shape.Columns)
	}
	own, err := isOwn(ctx, c, name)
	if err != nil {
		return err
	}
	if !own {
		if used, err := HasRows(ctx, c, name); err != nil {
			return err
		} else if used {
			return shape.Step.Errorf("%s has rows that nightload did not put there, and every run empties it: drop or empty the table, or rename this file", name)
		}
		if err := c.Exec(ctx, "UPDATE etl.step_table SET created = true WHERE step = $1", name.String()); err != nil {
			return err
		}
		if err := c.Exec(ctx, "DELETE FROM etl.migration_object WHERE object = format('table %I.%I', $1::text, $2::text)", name.Schema, name.Name); err != nil {
			return err
		}
	}
	if sql := table.follow(shape.Columns); sql != "" {
		return c.Exec(ctx, sql)
	}
	return nil
}

// Stage replaces a staging table's rows with those that read gives, in a
// transaction that it leaves open for the caller to commit.
func (w *Warehouse) Stage(ctx context.Context, c *pg.Conn, req source.Request, read Reader, detail Detail) (*Extract, error) {
	e := &Extract{Request: req, token: rand.Text()}
	table := e.Table().SQL()
	// Writing the token first makes a killed run's last transaction and this one take turns.
	err := c.Exec(ctx, fmt.Sprintf(`BEGIN; SET LOCAL synchronous_commit = off;
		INSERT INTO etl.extract VALUES (%s, '%s') ON CONFLICT (step) DO UPDATE SET token = excluded.token, listing = NULL`, sqltext.Literal(e.Table().String()), e.token))
	if err != nil {
		return nil, err
	}
	// TRUNCATE costs a new file and needs the table to itself, so small and busy tables are deleted from.
	truncated, err := pg.Value[bool](ctx, c, "SELECT pg_relation_size($1::regclass) > 512 * 1024 OR $2", table, req.Window.Whole() && req.Shape.Step.IsDelta() || req.Bytes() > 512<<10)
	if truncated && err == nil {
		truncated, err = c.Try(ctx, "LOCK "+table+" NOWAIT")
	}
	if err != nil {
		return nil, err
	}
	empty, options := "DELETE FROM ", req.Shape.Format
	if truncated {
		empty, options = "TRUNCATE ", options+", FREEZE"
	}
	if err := c.Exec(ctx, empty+table); err != nil {
		return nil, err
	}

	stop := detail.Time("copy")
	err = e.copy(ctx, c, fmt.Sprintf("COPY %s (%s) FROM STDIN (%s)", table, sqltext.List("", req.Shape.Names()), options), read)
	if stop(); err != nil {
		return nil, err
	}
	if listing := listingOf(req); listing != "" {
		err := c.Exec(ctx, "UPDATE etl.extract SET listing = $2, outcome = $3 WHERE step = $1", e.Table().String(), listing, remembered{e.Rows, e.Digest, e.Files})
		if err != nil {
			return nil, err
		}
	}

	defer detail.Time("inspect")()
	if e.Rows > 1000 {
		if err := c.Exec(ctx, "SET LOCAL default_statistics_target = 5; ANALYZE "+table); err != nil {
			return nil, err
		}
	}
	if req.Shape.Cursor == nil {
		return e, nil
	}
	return e, e.findGreatest(ctx, c, e.Table(), req.Shape.Cursor.Column)
}

var copyLine = regexp.MustCompile(`^COPY .*?, line (\d+)(?:, column ([^:]*))?`)

// refusedRow is the server's refusal of a row, placed in its file.
type refusedRow struct{ error }

// copy runs one COPY for each part of the request. Rows of a later file thus have a greater cmin.
func (e *Extract) copy(ctx context.Context, c *pg.Conn, sql string, read Reader) error {
	digest := sha256.New()
	for _, part := range e.Parts() {
		var out source.Outcome
		part.Rejected = len(e.Rejects)
		_, err := c.CopyFrom(ctx, sql, func(ctx context.Context, w io.Writer) (rows int64, err error) {
			if !e.Shape.Step.IsDelta() {
				w = io.MultiWriter(w, digest)
			}
			out, err = read(ctx, part, w)
			return out.Rows, err
		})
		if refused, ok := errors.AsType[*pg.Error](err); ok && out.Place != nil && copyLine.MatchString(refused.Where) {
			m := copyLine.FindStringSubmatch(refused.Where)
			row, _ := strconv.ParseInt(m[1], 10, 64)
			return refusedRow{fmt.Errorf("%s: column %s: %s", out.Place(row), cmp.Or(m[2], "unknown"), refused.Message)}
		} else if err != nil {
			return err
		}
		for name, n := range e.Notes {
			if out.Notes == nil {
				out.Notes = map[string]int64{}
			}
			out.Notes[name] += n
		}
		for _, f := range out.Files {
			_, _ = fmt.Fprintln(digest, f.Name, f.Digest)
		}
		out.Rows, out.Files, out.Rejects, out.Place = e.Rows+out.Rows, append(e.Files, out.Files...), append(e.Rejects, out.Rejects...), nil
		e.Outcome = out
	}
	e.Digest = sqltext.Digest(e.Shape.Step.Spelling(), Definitions(e.Shape.Columns), string(digest.Sum(nil)))
	return nil
}

// remembered is what etl.extract keeps of a read of all of a step's files.
type remembered struct {
	Rows   int64
	Digest string
	Files  []source.File
}

// listingOf identifies a request for all of a step's files, if their stamps can be relied on.
func listingOf(req source.Request) string {
	shape := req.Shape
	if shape.Step.Kind != project.Files || len(req.Parts()) != len(shape.Files) || slices.ContainsFunc(shape.Files, func(f source.File) bool { return f.Stamp == "" }) {
		return ""
	}
	return sqltext.Digest(shape.Identity, shape.Step.Spelling(), Definitions(shape.Columns), fmt.Sprint(shape.Files))
}

// Recall returns the extract that an earlier run left in staging, if it is of just the files that are asked for.
func Recall(ctx context.Context, c *pg.Conn, req source.Request) (*Extract, error) {
	listing := listingOf(req)
	if listing == "" {
		return nil, nil
	}
	found, err := pg.Structs[struct {
		Token string
		Was   remembered
	}](ctx, c, "SELECT token, outcome FROM etl.extract WHERE step = $1 AND listing = $2", req.Shape.Step.Name, listing)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	e := &Extract{Request: req, Digest: found[0].Was.Digest, token: found[0].Token}
	e.Rows, e.Files = found[0].Was.Rows, found[0].Was.Files
	if err := Hold(ctx, c, []*Extract{e}); Lost(err) != nil {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return e, nil
}

// findGreatest sets Greatest from the column of a table that has the cursor's values.
func (e *Extract) findGreatest(ctx context.Context, c *pg.Conn, table sqltext.Name, name string) error {
	if e.Ceiling == nil || e.Rows == 0 {
		return nil
	}
	cursor := e.Shape.Cursor
	column, value, floor := sqltext.Ident(name), "max(%s)", ""
	if cursor.IsTime() {
		value, floor = "extract(epoch FROM max(%s))", " AND "+column+" > '0201-01-01'" // clear of the year 1, whatever the lookback
	}
	text, err := pg.Value[string](ctx, c, fmt.Sprintf("SELECT coalesce(%s::text, '') FROM %s WHERE %s <= %s%s",
		fmt.Sprintf(value, column), table.SQL(), column, sqltext.Literal(cursor.Format(e.Ceiling)), floor))
	e.Greatest, _ = new(big.Rat).SetString(text)
	return err
}

// LostError says that a staging table no longer holds its extract, as after a server crash.
type LostError struct{ Extract *Extract }

func (e *LostError) Error() string {
	return fmt.Sprintf("%s no longer holds this run's rows", e.Extract.Table())
}

// Hold locks staging tables for the rest of c's transaction, and checks that they still hold their extracts.
func Hold(ctx context.Context, c *pg.Conn, extracts []*Extract) error {
	for _, e := range extracts {
		held, err := pg.Value[bool](ctx, c, fmt.Sprintf("SELECT count(*) = %d AND EXISTS (SELECT FROM etl.extract WHERE step = %s AND token = '%s' FOR SHARE) FROM %s",
			e.Rows, sqltext.Literal(e.Table().String()), e.token, e.Table().SQL()))
		if err != nil && pg.Code(err) != pg.UndefinedTable {
			return err
		}
		if !held {
			return pg.Passing(&LostError{e})
		}
	}
	return nil
}

// Lost is the extract that err says is gone, or nil.
func Lost(err error) *Extract {
	if lost, ok := errors.AsType[*LostError](err); ok {
		return lost.Extract
	}
	return nil
}
