package warehouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

// Table is a table as the catalog has it.
type Table struct {
	Name        sqltext.Name `json:"-"`
	OID         uint32
	Kind        string  // pg_class.relkind
	Rows        float64 // the planner's estimate
	RowSecurity bool
	HasParts    bool // it has partitions, or tables that inherit from it
	Refers      bool // it has a foreign key
	Triggers    bool // it has some of the user's own
	// PartitionBy is the one column that it is partitioned by, if it is.
	PartitionBy string
	ByRange     bool
	// Placement is how Citus stores it, or empty. DistributedBy is the column of a hashed table.
	Placement, DistributedBy string
	Columns                  []Column
	Uniques                  []Unique
	Children                 []ForeignKey
}

// Column is a column of a Table.
type Column struct {
	Name      string
	Number    uint16
	Type      string // with its modifier: character varying(20)
	Bare      string // without: character varying
	TypeOID   uint32
	Modifier  int32
	IsText    bool // of a string type, or an array of one
	NotNull   bool
	Default   bool
	Generated bool
	Always    bool // GENERATED ALWAYS AS IDENTITY
}

// Unique is a unique index on plain columns.
type Unique struct {
	Columns []string
	Primary bool
	Partial bool
}

// ForeignKey points at a Table from Child.
type ForeignKey struct {
	Child        sqltext.Name
	ChildColumns []string
	Columns      []string
	Detaches     bool // ON DELETE SET NULL or SET DEFAULT: the child's row stays
}

// namesSQL turns an array of a table's column numbers into their names, in order.
func namesSQL(table, numbers string) string {
	return fmt.Sprintf(`(SELECT json_agg(attname ORDER BY i) FROM unnest(%s) WITH ORDINALITY k(number, i)
		JOIN pg_attribute ON attrelid = %s AND attnum = k.number)`, numbers, table)
}

// treeSQL selects a relation and its partitions at all levels. Unlike pg_partition_tree, it locks none of them.
func treeSQL(oid string) string {
	return "WITH RECURSIVE tree(oid) AS (SELECT " + oid + " UNION ALL SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid) TABLE tree"
}

var tableSQL = `
	SELECT json_build_object('OID', c.oid::bigint, 'Kind', c.relkind, 'HasParts', c.relhassubclass, 
		'Rows', CASE c.relkind WHEN 'p' THEN (SELECT coalesce(sum(greatest(reltuples, 0)), 0) FROM pg_class WHERE relkind = 'r' AND oid IN (` + treeSQL("c.oid") + `)) ELSE c.reltuples END,
		'PartitionBy', (SELECT attname FROM pg_partitioned_table JOIN pg_attribute ON attrelid = partrelid AND attnum = partattrs[0] WHERE partrelid = c.oid AND partnatts = 1),
		'ByRange', (SELECT partstrat = 'r' FROM pg_partitioned_table WHERE partrelid = c.oid),
		'RowSecurity', row_security_active(c.oid), 'Refers', EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f'),
		'Triggers', c.relhasrules OR EXISTS (SELECT FROM pg_trigger WHERE NOT tgisinternal AND tgname <> 'nightload_changed'
			AND tgrelid = ANY (c.oid || CASE c.relkind WHEN 'p' THEN ARRAY(` + treeSQL("c.oid") + `) END)),
		'Columns', (SELECT json_agg(json_build_object('Name', attname, 'Number', attnum, 'Type', format_type(atttypid, atttypmod),
				'Bare', format_type(atttypid, -1), 'TypeOID', atttypid::bigint, 'Modifier', atttypmod,
				'IsText', (SELECT 'S' IN (t.typcategory, (SELECT typcategory FROM pg_type WHERE oid = t.typelem AND t.typcategory = 'A')) FROM pg_type t WHERE t.oid = atttypid),
				'NotNull', attnotnull AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'n' AND conkey[1] = attnum AND NOT convalidated),
				'Default', atthasdef OR attidentity <> '', 'Generated', attgenerated <> '', 'Always', attidentity = 'a') ORDER BY attnum)
			FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
		'Uniques', (SELECT json_agg(json_build_object('Columns', ` + namesSQL("c.oid", "(indkey::int2[])[0:indnkeyatts - 1]") + `,
				'Primary', indisprimary, 'Partial', indpred IS NOT NULL) ORDER BY NOT indisprimary, indexrelid)
			FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid AND indexprs IS NULL),
		'Children', (SELECT json_agg(json_build_object(
				'Child', (SELECT json_build_object('Schema', nspname, 'Name', relname) FROM pg_class k JOIN pg_namespace kn ON kn.oid = k.relnamespace WHERE k.oid = conrelid),
				'Detaches', confdeltype IN ('n', 'd'), 'ChildColumns', ` + namesSQL("conrelid", "conkey") + `, 'Columns', ` + namesSQL("c.oid", "confkey") + `))
			FROM pg_constraint f WHERE confrelid = c.oid AND contype = 'f' AND conparentid = 0 AND to_jsonb(f)->'conenforced' IS DISTINCT FROM 'false'))
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = $1 AND c.relname = $2`

// LoadTable reads a table's description; nil when there is none.
func LoadTable(ctx context.Context, c *pg.Conn, name sqltext.Name) (*Table, error) {
	tables, err := pg.Values[Table](ctx, c, tableSQL, name.Schema, name.Name)
	if err != nil || len(tables) == 0 {
		return nil, err
	}
	t := &tables[0]
	if t.Name = name; c.Citus() {
		err = t.readPlacement(ctx, c)
	}
	return t, err
}

// Column finds a column, or nil.
func (t *Table) Column(name string) *Column {
	if i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return &t.Columns[i]
	}
	return nil
}

// Names lists the columns' names.
func (t *Table) Names() []string {
	names := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		names[i] = c.Name
	}
	return names
}

// Definitions is a column list for CREATE TABLE.
func Definitions(columns []source.Column) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = sqltext.Ident(c.Name) + " " + c.Type
	}
	return strings.Join(parts, ", ")
}

// follow gives the statements that make a table of the loader's own have these
// columns, or nothing. They empty it: its rows are about to be loaded again.
func (t *Table) follow(columns []source.Column) string {
	var changes []string
	for _, have := range t.Names() {
		if !slices.ContainsFunc(columns, func(c source.Column) bool { return c.Name == have }) {
			changes = append(changes, "DROP "+sqltext.Ident(have))
		}
	}
	for _, want := range columns {
		if have := t.Column(want.Name); have == nil {
			changes = append(changes, "ADD "+Definitions([]source.Column{want}))
		} else if have.Type != want.Type {
			changes = append(changes, fmt.Sprintf("ALTER %s TYPE %s USING NULL", sqltext.Ident(want.Name), want.Type))
		}
	}
	if len(changes) == 0 {
		return ""
	}
	return fmt.Sprintf("DELETE FROM %s; ALTER TABLE %[1]s %s", t.Name.SQL(), strings.Join(changes, ", "))
}

// create makes a step's table, and records that the loader did.
func create(ctx context.Context, c *pg.Conn, kind string, name sqltext.Name, columns []source.Column) error {
	return c.Exec(ctx, fmt.Sprintf("CREATE %s %s (%s); UPDATE etl.step_table SET created = true WHERE step = %s",
		kind, name.SQL(), Definitions(columns), sqltext.Literal(name.String())))
}

// isOwn reports whether the loader created a table, rather than a migration or a person.
func isOwn(ctx context.Context, c *pg.Conn, name sqltext.Name) (bool, error) {
	return pg.Value[bool](ctx, c, `SELECT EXISTS (SELECT FROM etl.step_table WHERE step = $1 AND created)
		AND NOT EXISTS (SELECT FROM etl.migration_object WHERE object = format('table %I.%I', $2::text, $3::text))`, name.String(), name.Schema, name.Name)
}

// HasRows reports whether a table is not empty.
func HasRows(ctx context.Context, c *pg.Conn, name sqltext.Name) (bool, error) {
	return pg.Value[bool](ctx, c, "SELECT EXISTS (SELECT 1 FROM "+name.SQL()+")")
}
