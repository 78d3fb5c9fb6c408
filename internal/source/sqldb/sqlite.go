package sqldb

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"math/big"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	_ "modernc.org/sqlite" // the driver

	"nightload/internal/dates"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

// sqLite has one writer at a time, so rows commit in the order of their cursors.
type sqLite struct {
	path        string
	lockTimeout time.Duration
	began       time.Time
}

// NewSQLite makes a source of a database file. It opens it on first use, to read only.
func NewSQLite(path string, o source.Options) *Source {
	return newSource(&sqLite{path: path, lockTimeout: o.LockTimeout})
}

func (l *sqLite) identity() string { return "sqlite" }

func (l *sqLite) open() (*sql.DB, error) {
	if _, err := os.Stat(l.path); err != nil {
		return nil, err
	}
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: l.path, RawQuery: fmt.Sprintf("mode=ro&_pragma=busy_timeout(%d)", l.lockTimeout.Milliseconds())}).String())
}

func (l *sqLite) begin(ctx context.Context, c *sql.Conn) error {
	l.began = time.Now()
	_, err := c.ExecContext(ctx, "BEGIN; SELECT count(*) FROM sqlite_schema")
	return err
}

func (l *sqLite) abort(*sql.DB) {}

// Times are text in several spellings, or numbers, so they are compared through SQLite's own reading of them.
func (l *sqLite) dialect() source.Dialect {
	return source.Dialect{
		Dialect:  sqltext.SQLite,
		Extremes: (*source.Cursor).Extremes,
		Compare: func(column, op string, c *source.Cursor, value *big.Rat) string {
			if c.IsTime() {
				return fmt.Sprintf("julianday(%s, 'auto') %s julianday('%s')", column, op, c.Format(value))
			}
			return column + " " + op + " " + c.Format(value)
		},
		Unset: func(column string, c *source.Cursor) string {
			if c.IsTime() {
				return "julianday(" + column + ", 'auto') IS NULL"
			}
			return column + " IS NULL"
		},
	}
}

// sqLiteTypes go by what a declared type contains, as SQLite's own affinities do.
var sqLiteTypes = [][2]string{{"BOOL", "boolean"}, {"DATETIME", "timestamp without time zone"}, {"TIMESTAMP", "timestamp without time zone"}, {"DATE", "date"},
	{"INT", "bigint"}, {"CHAR", "text"}, {"CLOB", "text"}, {"TEXT", "text"}, {"BLOB", "bytea"},
	{"REAL", "double precision"}, {"FLOA", "double precision"}, {"DOUB", "double precision"}, {"NUM", "numeric"}, {"DEC", "numeric"}} //nolint:misspell // SQLite's own prefixes

func (l *sqLite) column(ctx context.Context, c *sql.Conn, step *project.Step, t *sql.ColumnType, rows string) (source.Column, error) {
	// The plus sign changes no value, and keeps the driver from reading dates in its own way.
	column := source.Column{Name: t.Name(), Expr: "+%s"}
	for _, pair := range sqLiteTypes {
		if column.Type == "" && strings.Contains(t.DatabaseTypeName(), pair[0]) {
			column.Type = pair[1]
		}
	}
	if column.Type == "" { // an expression, so its first value must tell
		name := "s." + sqltext.SQLite.Ident(t.Name())
		first, err := texts(ctx, c, fmt.Sprintf("SELECT typeof(%s) FROM (%s\n) s WHERE %[1]s IS NOT NULL LIMIT 1", name, rows))
		if err != nil {
			return column, err
		}
		if column.Type = "text"; len(first) > 0 && first[0][0] != "text" {
			column.Type = map[bool]string{true: "bytea", false: "numeric"}[first[0][0] == "blob"]
		}
	}
	if column.Type == "text" && strings.EqualFold(step.Cursor, column.Name) {
		column.Type = "timestamp without time zone"
	}
	if column.Type == "date" || strings.HasPrefix(column.Type, "timestamp") {
		column.Expr = "CASE typeof(%s) WHEN 'text' THEN %s ELSE coalesce(strftime('%Y-%m-%d %H:%M:%f', %s, 'auto'), %s) END"
	}
	return column, nil
}

func (l *sqLite) uniques(ctx context.Context, c *sql.Conn, table sqltext.Name) (keys, size [][]string, err error) {
	found, err := texts(ctx, c, "SELECT 0 FROM sqlite_schema WHERE type = 'table' AND name = ? COLLATE NOCASE", table.Name)
	if err != nil || len(found) != 1 {
		return nil, nil, err
	}
	// A primary key may hold NULLs here, unless it is the row id.
	rows, err := texts(ctx, c, `
		SELECT '', name, NOT "notnull" AND NOT (upper(type) = 'INTEGER' AND (SELECT max(pk) FROM pragma_table_info(?1)) = 1), pk FROM pragma_table_info(?1) WHERE pk > 0
		UNION ALL
		SELECT l.name, i.name, NOT coalesce(t."notnull", 0), i.seqno FROM pragma_index_list(?1) l, pragma_index_info(l.name) i LEFT JOIN pragma_table_info(?1) t ON t.cid = i.cid
		WHERE l."unique" AND NOT l.partial AND l.origin <> 'pk' ORDER BY 1, 4`, table.Name)
	return grouped(rows), found, err
}

func (l *sqLite) tables(ctx context.Context, c *sql.Conn) ([]sqltext.Name, error) {
	return names(texts(ctx, c, "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table' AND name NOT LIKE 'sqlite!_%' ESCAPE '!' ORDER BY 1"))
}

func (l *sqLite) facts(ctx context.Context, c *sql.Conn, table sqltext.Name) (map[string]source.Facts, error) {
	rows, err := texts(ctx, c, `SELECT name, "notnull", (SELECT group_concat(sql, ';') FROM sqlite_schema
		WHERE type = 'trigger' AND tbl_name = ?1 AND sql LIKE '% UPDATE ON %') FROM pragma_table_xinfo(?1)`, table.Name)
	facts := map[string]source.Facts{}
	for _, row := range rows {
		triggers, _, _ := sqltext.SQLite.Lex(row[2])
		facts[row[0]] = source.Facts{NotNull: row[1] == "1", Maintained: source.Assigns(triggers, row[0])}
	}
	return facts, err
}

func (l *sqLite) ceiling(ctx context.Context, _ *sql.DB, c *sql.Conn, req source.Request) (*big.Rat, error) {
	if req.Shape.Cursor.IsTime() {
		return source.LocalCeiling(req.Shape.Cursor, l.began), nil
	}
	return greatest(ctx, c, l.dialect(), req.Shape)
}

// A SQLite column can hold a value of any type. One that its staging column cannot is an error, or with Clean a NULL.
func (l *sqLite) encoder(column source.Column, _ map[string]int64) func(*source.TextWriter, driver.Value) error {
	var buffer []byte
	return func(w *source.TextWriter, value driver.Value) error {
		text, fits := sqLiteText(buffer[:0], column.Type, value)
		switch buffer = text; {
		case fits && column.Type == "bytea":
			w.Bytes(text)
		case fits:
			return writeText(w, text)
		case w.Clean:
			w.Cleaned++
			w.Null()
		default:
			return fmt.Errorf("%.60q is not of type %s: cast the column in the SELECT, or have such values become NULL with @clean = true", text, column.Type)
		}
		return nil
	}
}

// sqLiteText appends a value's text to an empty buffer, and reports whether it is a value of the type.
func sqLiteText(text []byte, to string, value driver.Value) (_ []byte, fits bool) {
	switch v := value.(type) {
	case int64:
		text, fits = strconv.AppendInt(text, v, 10), to == "bigint" || to == "numeric" || to == "double precision" || to == "boolean" && (v == 0 || v == 1)
	case float64:
		format := byte('g')
		if size := math.Abs(v); size < 1e21 && size > 1e-9 {
			format = 'f'
		}
		text, fits = strconv.AppendFloat(text, v, format, -1, 64), to == "numeric" || to == "double precision"
	case []byte:
		text = v
	case string:
		if text = append(text, v...); to == "boolean" {
			_, err := strconv.ParseBool(v)
			fits = err == nil
		} else if to == "date" || strings.HasPrefix(to, "timestamp") {
			return sqLiteTime(text, to == "date")
		}
	}
	return text, fits || to == "text" || to == "bytea"
}

// sqLiteTime spells an ISO date or time in UTC, in the place of text.
func sqLiteTime(text []byte, dateOnly bool) (_ []byte, fits bool) {
	if !source.IsDate(text) {
		return text, false
	}
	// The server would round what is finer than a microsecond, perhaps up to the next day.
	if len(text) == 10 || !dateOnly && dates.IsISOClock(text[10:], false) && (len(text) <= 26 || bytes.ContainsAny(text[19:27], "Z+")) {
		return text, true
	}
	t, err := dates.Read(string(text), "", false, time.UTC)
	if err != nil || dateOnly && !t.Equal(t.Truncate(24*time.Hour)) {
		return text, false
	}
	return t.UTC().AppendFormat(text[:0], "2006-01-02 15:04:05.999999"), true
}

var sqLiteName = regexp.MustCompile(`(?:no such \w+: (?:\w+\.)?|near ")(\w+)`)

func (l *sqLite) explain(err error, q sqltext.Query) error {
	if err == nil {
		return nil
	}
	name := ""
	if found := sqLiteName.FindStringSubmatch(err.Error()); found != nil {
		name = found[1]
	}
	return place(err, q, name)
}
