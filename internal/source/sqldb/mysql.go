package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

type mySQL struct {
	config      *mysql.Config
	lockTimeout time.Duration
	// Of the session under way:
	id            string
	instant, wall time.Time
}

// NewMySQL makes a source of mysql://user:password@host:port/database. It connects on first use.
func NewMySQL(address string, o source.Options) (*Source, error) {
	if err := pg.CheckURL(address); err != nil {
		return nil, err
	}
	u, err := url.Parse(address)
	if err != nil || strings.Trim(u.Path, "/") == "" {
		return nil, errors.New("the url is not of the form mysql://user:password@host:port/database (percent-encode odd characters in the password)")
	}
	c := mysql.NewConfig()
	c.User, c.DBName, c.Net, c.Addr = u.User.Username(), strings.Trim(u.Path, "/"), "tcp", u.Host
	c.Passwd, _ = u.User.Password()
	c.Timeout, c.TLSConfig, c.Logger = 15*time.Second, "preferred", &mysql.NopLogger{}
	for option, values := range u.Query() {
		switch {
		case option == "socket":
			c.Net, c.Addr = "unix", values[0]
		case option == "tls" && slices.Contains([]string{"true", "false", "skip-verify", "preferred"}, values[0]):
			c.TLSConfig = values[0]
		default:
			return nil, errors.New("the url's options are socket=PATH and tls=true, false, skip-verify or preferred")
		}
	}
	// By default the driver turns every tinyint(1) other than 0 into true.
	return newSource(&mySQL{config: c, lockTimeout: o.LockTimeout}), c.Apply(mysql.TinyInt1IsBool(false))
}

func (m *mySQL) identity() string { return sqltext.Digest(m.config.Addr, m.config.DBName) }

func (m *mySQL) open() (*sql.DB, error) {
	connector, err := mysql.NewConnector(m.config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

func (m *mySQL) dialect() source.Dialect {
	return source.Dialect{
		Dialect:  sqltext.MySQL,
		Extremes: (*source.Cursor).Extremes,
		Compare: func(column, op string, c *source.Cursor, value *big.Rat) string {
			if c.IsTime() {
				return column + " " + op + " '" + strings.TrimSuffix(c.Format(value), "+00") + "'"
			}
			return column + " " + op + " " + c.Format(value)
		},
		Unset: func(column string, c *source.Cursor) string {
			if c.IsTime() { // a zero date becomes NULL
				return column + " IS NULL OR " + column + " < '0001-01-01'"
			}
			return column + " IS NULL"
		},
	}
}

// start fixes a session's settings and begins its transaction. TIMESTAMP values
// are read in UTC, as in the server's zone the repeated hour would be ambiguous.
func (m *mySQL) start(ctx context.Context, c *sql.Conn, isolation string) error {
	for _, statement := range []string{
		fmt.Sprintf(`SET NAMES utf8mb4, time_zone = '+00:00', sql_select_limit = 18446744073709551615, lock_wait_timeout = %d, net_write_timeout = 3600, wait_timeout = 86400,
			group_concat_max_len = 1073741824, sql_mode = REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', '')`, max(1, int(m.lockTimeout.Seconds()))),
		"SET SESSION TRANSACTION ISOLATION LEVEL " + isolation + ", READ ONLY",
		"START TRANSACTION WITH CONSISTENT SNAPSHOT",
	} {
		if _, err := c.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (m *mySQL) begin(ctx context.Context, c *sql.Conn) error {
	rows, err := texts(ctx, c, "SELECT CONNECTION_ID(), UTC_TIMESTAMP(6), NOW(6)")
	if err != nil {
		return err
	}
	m.id = rows[0][0]
	m.instant, _ = time.Parse(time.DateTime, rows[0][1])
	m.wall, _ = time.Parse(time.DateTime, rows[0][2])
	return m.start(ctx, c, "REPEATABLE READ")
}

func (m *mySQL) abort(db *sql.DB) {
	if m.id != "" {
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		defer cancel()
		_, _ = db.ExecContext(ctx, "KILL QUERY "+m.id) // it may be gone already
	}
	m.id = ""
}

var mySQLTypes = map[string]string{
	"TINYINT": "smallint", "UNSIGNED TINYINT": "smallint", "SMALLINT": "smallint", "YEAR": "smallint",
	"UNSIGNED SMALLINT": "integer", "MEDIUMINT": "integer", "UNSIGNED MEDIUMINT": "integer", "INT": "integer",
	"UNSIGNED INT": "bigint", "BIGINT": "bigint", "UNSIGNED BIGINT": "numeric(20,0)", "BIT": "numeric(20,0)",
	"FLOAT": "real", "DOUBLE": "double precision", "DECIMAL": "numeric", "JSON": "json",
	"DATE": "date", "DATETIME": "timestamp without time zone", "TIMESTAMP": "timestamp with time zone", "TIME": "interval",
	"BINARY": "bytea", "VARBINARY": "bytea", "TINYBLOB": "bytea", "BLOB": "bytea", "MEDIUMBLOB": "bytea", "LONGBLOB": "bytea", "GEOMETRY": "bytea", "VECTOR": "bytea",
}

func (m *mySQL) column(_ context.Context, _ *sql.Conn, _ *project.Step, t *sql.ColumnType, _ string) (source.Column, error) {
	column := source.Column{Name: t.Name(), Type: mySQLTypes[t.DatabaseTypeName()]}
	switch t.DatabaseTypeName() {
	case "BIT":
		column.Expr = "CAST(%s AS UNSIGNED)"
	case "FLOAT": // as text the server gives only six of its digits
		column.Expr = "%s * 1e0"
	case "DECIMAL": // the driver's precision is one short for an unsigned column
		if _, scale, ok := t.DecimalSize(); ok {
			column.Type = fmt.Sprintf("numeric(65,%d)", scale)
		}
	}
	if column.Type == "" {
		column.Type = "text"
	}
	return column, nil
}

func (m *mySQL) uniques(ctx context.Context, c *sql.Conn, table sqltext.Name) (keys, size [][]string, err error) {
	const where = " WHERE table_schema = coalesce(nullif(?, ''), DATABASE()) AND table_name = ?"
	found, err := texts(ctx, c, "SELECT table_rows FROM information_schema.tables"+where+" AND table_type = 'BASE TABLE'", table.Schema, table.Name)
	if err != nil || len(found) != 1 {
		return nil, nil, err
	}
	rows, err := texts(ctx, c, "SELECT index_name, column_name, nullable = 'YES' FROM information_schema.statistics"+where+
		" AND non_unique = 0 ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index", table.Schema, table.Name)
	return grouped(rows), found, err
}

func (m *mySQL) tables(ctx context.Context, c *sql.Conn) ([]sqltext.Name, error) {
	return names(texts(ctx, c, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type <> 'VIEW' ORDER BY 1"))
}

// A date column may hold zero dates, which become NULL.
func (m *mySQL) facts(ctx context.Context, c *sql.Conn, table sqltext.Name) (map[string]source.Facts, error) {
	rows, err := texts(ctx, c, `SELECT column_name, is_nullable = 'NO' AND data_type NOT IN ('date', 'datetime', 'timestamp'), lower(extra) LIKE '%on update%',
		CASE WHEN data_type = 'decimal' THEN concat('numeric(', numeric_precision, ',', numeric_scale, ')')
			WHEN data_type IN ('char', 'varchar') AND character_maximum_length > 0 THEN concat('character varying(', character_maximum_length, ')') END
		FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ?`, table.Name)
	facts := map[string]source.Facts{}
	for _, row := range rows {
		facts[row[0]] = source.Facts{NotNull: row[1] == "1", Maintained: row[2] == "1", Type: row[3]}
	}
	return facts, err
}

func (m *mySQL) encoder(column source.Column, notes map[string]int64) func(*source.TextWriter, driver.Value) error {
	isDate, zoned, binary := column.Type == "date" || strings.HasPrefix(column.Type, "timestamp"), column.Type == "timestamp with time zone", column.Type == "bytea"
	return func(w *source.TextWriter, value driver.Value) error {
		switch v := value.(type) {
		case int64:
			w.Line = append(strconv.AppendInt(w.Line, v, 10), '\t')
		case uint64:
			w.Line = append(strconv.AppendUint(w.Line, v, 10), '\t')
		case float64:
			w.Line = append(strconv.AppendFloat(w.Line, v, 'g', -1, 64), '\t')
		case []byte:
			switch {
			case binary:
				w.Bytes(v)
			case !isDate:
				return writeText(w, v)
			case !source.IsDate(v):
				notes["zero_dates"]++
				w.Null()
			case zoned:
				w.Line = append(append(w.Line, v...), "+00\t"...)
			default:
				w.Plain(v)
			}
		default:
			return fmt.Errorf("the driver gave a value of type %T", value)
		}
		return nil
	}
}

var (
	mySQLLine = regexp.MustCompile(`at line (\d+)$`)
	mySQLName = regexp.MustCompile(`'(?:[^'.]*\.)*([^'.]+)'`)
)

func (m *mySQL) explain(err error, q sqltext.Query) error {
	if err == nil {
		return nil
	}
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok {
		// Too many connections, shutdown, deadlock, a changed table, a killed query or session.
		if slices.Contains([]uint16{1040, 1053, 1213, 1317, 1412, 1927}, server.Number) {
			return pg.Passing(place(errors.New(server.Message), q, ""))
		}
		if line := mySQLLine.FindStringSubmatch(server.Message); line != nil {
			n, _ := strconv.Atoi(line[1])
			return fmt.Errorf("%s:%d: %s", q.File.Path, n+strings.Count(q.File.Text[:q.File.Code[0].Pos], "\n"), server.Message)
		}
		name := ""
		if found := mySQLName.FindStringSubmatch(server.Message); found != nil {
			name = found[1]
		}
		return place(errors.New(server.Message), q, name)
	}
	if _, network := errors.AsType[*net.OpError](err); network || errors.Is(err, mysql.ErrInvalidConn) || errors.Is(err, driver.ErrBadConn) {
		return pg.Passing(place(err, q, ""))
	}
	return place(err, q, "")
}

// place puts an error at the first mention of a name in its file.
func place(err error, q sqltext.Query, name string) error {
	if p, ok := errors.AsType[placed](err); ok {
		return p.error
	}
	for _, t := range q.File.Code {
		if t.IsName() && strings.EqualFold(t.Name(), name) {
			return q.File.Errorf(t.Pos, "%w", err)
		}
	}
	return fmt.Errorf("%s: %w", q.File.Path, err)
}
