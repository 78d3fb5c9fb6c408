package warehouse

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

// stagedKeys is the traced key of every staging row that the scans read.
// delta, if not empty, is read in place of the delta's rows.
func (x *write) stagedKeys(scans []*scan, delta string) string {
	var selects []string
	for _, s := range scans {
		from := s.table.SQL()
		if x.delta != nil && s.table == x.delta.Table() {
			if from = x.deltaRows; delta != "" {
				from = delta
			}
		} else if x.partial() {
			continue // the delta has only some of the rows of this table's keys
		}
		if sql := fmt.Sprintf("SELECT %s FROM %s s", x.keyList(s), from); !slices.Contains(selects, sql) {
			selects = append(selects, sql)
		}
	}
	return "(" + strings.Join(selects, " UNION ALL ") + ")"
}

// keyList selects the traced key from a staging row s.
func (x *write) keyList(s *scan) string {
	values := make([]string, len(x.traced))
	for i, name := range x.traced {
		values[i] = fmt.Sprintf("%s::%s AS %s", s.exprs[name].sql, x.keyType(name), sqltext.Ident(name))
	}
	return strings.Join(values, ", ")
}

// touchedKeys are the keys whose stored rows this load replaces, and their columns.
func (x *write) touchedKeys() (keys string, columns []string) {
	if len(x.traced) == 0 {
		return x.fresh, x.Key
	}
	if keys = x.stagedKeys(x.scans, ""); !x.driven {
		keys = fmt.Sprintf("(%s UNION ALL SELECT %s FROM %s n)", keys, sqltext.List("", x.traced), x.fresh)
	}
	if x.keyedByFile() {
		names := slices.Clone(x.Renamed)
		for _, f := range x.delta.Files { // one that comes again without rows replaces its rows too
			names = append(names, f.Name)
		}
		keys = fmt.Sprintf("(%s UNION ALL SELECT unnest(%s::%s[]))", keys, sqltext.Literal(pg.ArrayText(names)), x.keyType(x.traced[0]))
	}
	return keys, x.traced
}

func (x *write) keyedByFile() bool {
	if x.delta == nil || len(x.traced) != 1 {
		return false
	}
	columns, plain := x.sourceColumns(x.traced)
	return plain && slices.Equal(columns, []string{source.FileColumn})
}

// matcher returns the condition that two aliases agree in these columns, NULL
// agreeing with NULL. One alias must be rows. IS NOT DISTINCT FROM can use
// neither an index nor a hash, so it is plain equality unless rows has a NULL.
func (x *write) matcher(ctx context.Context, rows string, columns []string) (func(a, b string) string, error) {
	nullable := slices.DeleteFunc(slices.Clone(columns), func(name string) bool { return x.Table.Column(name).NotNull })
	var hasNull []bool
	var err error
	if len(nullable) > 0 {
		hasNull, err = pg.Value[[]bool](ctx, x.side, fmt.Sprintf("SELECT ARRAY[%s] FROM %s r", sqltext.Each(nullable, "count(%s) < count(*)", ", "), rows))
	}
	return func(a, b string) string {
		conditions := make([]string, len(columns))
		for i, name := range columns {
			format := "%s.%s = %s.%[2]s"
			if n := slices.Index(nullable, name); n >= 0 && n < len(hasNull) && hasNull[n] {
				format = "ARRAY[%s.%s::%[4]s] = ARRAY[%[3]s.%[2]s::%[4]s]"
				conditions[i] = fmt.Sprintf(format, a, sqltext.Ident(name), b, x.keyType(name))
			} else {
				conditions[i] = fmt.Sprintf(format, a, sqltext.Ident(name), b)
			}
		}
		return strings.Join(conditions, " AND ")
	}, err
}

// among is the condition that stored row t has one of the keys.
func (x *write) among(ctx context.Context, keys string, columns []string) (string, error) {
	keys, err := x.sendable(ctx, keys)
	if err != nil {
		return "", err
	}
	match, err := x.matcher(ctx, keys, columns)
	return fmt.Sprintf("EXISTS (SELECT 1 FROM %s k WHERE %s)", keys, match("t", "k")), err
}

// ErrRepeatedKeys means that deleted rows cannot be found by key, and the source must be read whole.
var ErrRepeatedKeys = errors.New("the source has several rows for one key")

// sourceKeys reads the keys of all the source's rows, and nothing else of them.
func (x *write) sourceKeys(ctx context.Context) (string, error) {
	defer x.Detail.Time("read_keys")()
	req := source.Request{Shape: x.delta.Shape}
	req.Only, _ = x.sourceColumns(x.traced)
	table, _, err := x.workTable(ctx, "keys", "("+Definitions(req.Columns())+")")
	if err != nil {
		return "", err
	}
	rows, err := x.side.CopyFrom(ctx, fmt.Sprintf("COPY %s FROM STDIN (%s)", table, req.Shape.Format), func(ctx context.Context, w io.Writer) (int64, error) {
		out, err := x.ReadKeys(ctx, req, w)
		return out.Rows, err
	})
	if err != nil {
		return "", err
	}
	x.Detail["keys_read"] = rows
	if !x.oneRowPerKey {
		if repeated, err := repeats(ctx, x.side, x.stagedKeys(x.scans[:1], table), x.traced); err != nil {
			return "", err
		} else if repeated {
			return "", ErrRepeatedKeys
		}
	}
	return x.stagedKeys(x.scans, table), x.sample(ctx, table, rows, nil)
}
