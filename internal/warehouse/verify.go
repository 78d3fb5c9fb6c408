package warehouse

import (
	"context"
	"fmt"
	"math/big"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// Comparison is how a table differs from what its file gives now.
type Comparison struct {
	Rows      int64 `json:"rows"`
	Missing   int64 `json:"missing"`
	Extra     int64 `json:"extra"`
	Different int64 `json:"different"`
	// Pending are differences that changes since the last run explain; Kept are rows kept on purpose.
	Pending  int64    `json:"pending"`
	Kept     int64    `json:"kept"`
	Examples []string `json:"examples,omitempty"`
}

// Faults is the number of differences that nothing explains.
func (c Comparison) Faults() int64 { return c.Missing + c.Extra + c.Different }

// Excuses is what is known of the time since a table's last load.
type Excuses struct {
	// Untouched is set when nobody has written the table since.
	Untouched bool
	// InputsChanged is set when any row could have come out differently since.
	InputsChanged bool
	// KeptEdit is set when stored rows predate an edit of the SQL, on purpose.
	KeptEdit bool
	// Since is where the next run starts to read, and Reached is how far the last one got. Either may be nil.
	Since, Reached *big.Rat
}

// Compare finds what a whole load would change, and changes nothing. c's open transaction is rolled back.
func (w *Warehouse) Compare(ctx context.Context, c *pg.Conn, l Load, excuses Excuses) (Comparison, error) {
	l.AllowRemoval = true
	x := w.newWrite(c, l)
	defer x.close(ctx)
	var result Comparison
	err := x.compare(ctx, false)
	if err == nil {
		result, err = x.classify(ctx, excuses)
	}
	if err != nil {
		return result, x.explain(ctx, err)
	}
	return result, nil
}

// excused is the condition that the next run would make diff row d's change anyway.
func (x *write) excused(ctx context.Context, e Excuses) (string, error) {
	if e.Untouched && (e.InputsChanged || e.KeptEdit) {
		return "true", nil
	}
	if x.delta != nil && x.Delta.Step.Kind == project.Files { // the ledger shows exactly whether anything is new
		return "false", nil
	}
	conditions := []string{"false"}
	if e.Untouched && x.Step.Deletes != project.Keep && x.delta != nil { // deleted at the source since
		if conditions = append(conditions, op+" = "+opGone); x.RepeatedKeys {
			return "true", nil
		}
	}
	if x.delta == nil || len(x.scans) == 0 {
		return strings.Join(conditions, " OR "), nil
	}
	cursor := x.Delta.Cursor
	column := sqltext.Ident(cursor.Column)
	touched := func(where string) (string, error) {
		keys, _, err := x.workTable(ctx, fmt.Sprint("touched", len(conditions)), "AS SELECT DISTINCT * FROM "+
			x.stagedKeys(x.scans, fmt.Sprintf("(SELECT * FROM %s WHERE %s)", x.delta.Table().SQL(), where))+" k")
		if err != nil {
			return "", err
		}
		match, err := x.matcher(ctx, keys, x.traced)
		name := sqltext.Ident(fmt.Sprint("nightload touched ", len(conditions)))
		if err == nil {
			err = x.main.Exec(ctx, fmt.Sprintf("ALTER TABLE %s ADD %s boolean DEFAULT false; UPDATE %[1]s d SET %[2]s = true FROM %s k WHERE %s", x.diff, name, keys, match("d", "k")))
		}
		return name, err
	}
	if e.Reached != nil {
		after := column + " > " + sqltext.Literal(cursor.Format(e.Reached))
		if !e.Untouched && x.delta.Ceiling != nil { // a row dated in the future is always after
			after += " AND " + column + " <= " + sqltext.Literal(cursor.Format(x.delta.Ceiling))
		}
		newer, err := touched(after)
		if err != nil {
			return "", err
		}
		conditions = append(conditions, newer)
	}
	if e.Untouched {
		window := "true"
		if e.Since != nil {
			window = fmt.Sprintf("%s >= %s OR %[1]s IS NULL", column, sqltext.Literal(cursor.Format(e.Since)))
		}
		reread, err := touched(window)
		if err != nil {
			return "", err
		}
		conditions = append(conditions, reread)
	}
	return strings.Join(conditions, " OR "), nil
}

func (x *write) classify(ctx context.Context, e Excuses) (Comparison, error) {
	var c Comparison
	excused, err := x.excused(ctx, e)
	if err != nil {
		return c, err
	}
	table := x.stored
	n, err := pg.Struct[struct{ Missing, Different, Extra, Pending, Rows int64 }](ctx, x.main, fmt.Sprintf(`
		SELECT count(*) FILTER (WHERE NOT excused AND op = %s), count(*) FILTER (WHERE NOT excused AND op = %s),
			count(*) FILTER (WHERE NOT excused AND op IN (%s, %s)), count(*) FILTER (WHERE excused), (SELECT count(*) FROM %s t WHERE %s)
		FROM (SELECT %s, %s FROM %s d) d(op, excused)`, opInsert, opUpdate, opDrop, opGone, table, x.current(), op, excused, x.diff))
	if err != nil {
		return c, err
	}
	c = Comparison{Rows: n.Rows, Missing: n.Missing, Different: n.Different, Extra: n.Extra, Pending: n.Pending}
	if !x.mirrors() && x.Step.Deletes != project.Remove {
		keys, columns := x.touchedKeys()
		present, err := x.among(ctx, keys, columns)
		if err != nil {
			return c, err
		}
		c.Kept, err = pg.Value[int64](ctx, x.main, fmt.Sprintf("SELECT count(*) FROM %s t WHERE %s AND NOT %s AND NOT EXISTS (SELECT 1 FROM %s d WHERE %s)",
			table, x.current(), present, x.diff, x.atAddress("t")))
		if err != nil {
			return c, err
		}
	}
	if e.Untouched && e.KeptEdit && !e.InputsChanged {
		c.Kept, c.Pending = c.Kept+c.Pending, 0
	}
	if c.Faults() > 0 {
		c.Examples, err = x.examples(ctx, excused)
	}
	return c, err
}

// examples shows a few faults of each kind; for a row that differs, just the columns that do.
func (x *write) examples(ctx context.Context, excused string) ([]string, error) {
	row := "left((SELECT row_to_json(r.*) FROM (SELECT " + sqltext.List("d.", x.compared()) + ") r)::text, 200)"
	var changes, queries []string
	for _, name := range x.compared() {
		changes = append(changes, fmt.Sprintf(
			"CASE WHEN NOT record_image_eq(ROW(t.%[1]s), ROW(d.%[1]s)) THEN format('%%s is %%s, should be %%s', %[2]s, left(quote_nullable(t.%[1]s), 60), left(quote_nullable(d.%[1]s), 60)) END",
			sqltext.Ident(name), sqltext.Literal(name)))
	}
	different := fmt.Sprintf("%s || ROW(%s)::text || ': ' || array_to_string(ARRAY[%s], '; ')",
		sqltext.Literal("different ("+strings.Join(x.Identity, ", ")+") = "), sqltext.List("d.", x.Identity), strings.Join(changes, ", "))
	for _, kind := range [][2]string{{"'missing ' || " + row, op + " = " + opInsert}, {different, op + " = " + opUpdate}, {"'extra ' || " + row, leaving}} {
		queries = append(queries, fmt.Sprintf("(SELECT %s FROM %s d LEFT JOIN %s t ON %s WHERE %s AND NOT (%s) LIMIT 3)", kind[0], x.diff, x.stored, x.atAddress("t"), kind[1], excused))
	}
	return pg.Values[string](ctx, x.main, strings.Join(queries, " UNION ALL "))
}
