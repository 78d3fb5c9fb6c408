package warehouse

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
)

// Inputs is everything that a step's result depends on besides its own text.
type Inputs struct {
	Tables []sqltext.Name    // through views and functions too
	Code   map[string]string // a digest of each view and function
	// Opaque are the tables that are read inside functions, where no plan shows how.
	Opaque []sqltext.Name
	// Unstable names something used whose value can change while no input does.
	Unstable string
}

// object is a relation or one overload of a function.
type object struct {
	Asked      int
	Schema     string
	Name       string
	Kind       string // "table", "view" or "function"
	Volatility string
	Language   string
	Definition string
	Body       string
	SearchPath string
}

const relationsSQL = `
	SELECT a.i::int - 1, n.nspname::text, c.relname::text, CASE c.relkind WHEN 'v' THEN 'view' ELSE 'table' END, '', '', d.text, d.text, ''
	FROM unnest($1::text[], $2::text[]) WITH ORDINALITY a(schema, name, i)
	JOIN pg_class c ON c.relname = a.name::name AND c.relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
	JOIN pg_namespace n ON n.oid = c.relnamespace AND (n.nspname = a.schema OR a.schema = '' AND pg_table_is_visible(c.oid)),
	LATERAL (SELECT CASE WHEN c.relkind = 'v' AND c.oid >= 16384 THEN pg_get_viewdef(c.oid) ELSE '' END) d(text)`

const functionsSQL = `
	SELECT a.i::int - 1, n.nspname::text, p.proname::text, 'function', p.provolatile::text, l.lanname::text,
		CASE WHEN p.oid < 16384 THEN '' WHEN p.prokind = 'a' THEN p.oid::text ELSE pg_get_functiondef(p.oid) END,
		CASE WHEN p.oid < 16384 OR l.lanname NOT IN ('sql', 'plpgsql') THEN '' ELSE coalesce(pg_get_function_sqlbody(p.oid), p.prosrc) END,
		coalesce((SELECT substr(s, 13) FROM unnest(p.proconfig) s WHERE starts_with(s, 'search_path=')), '')
	FROM unnest($1::text[], $2::text[]) WITH ORDINALITY a(schema, name, i)
	JOIN pg_proc p ON p.proname = a.name::name JOIN pg_language l ON l.oid = p.prolang
	JOIN pg_namespace n ON n.oid = p.pronamespace AND (n.nspname = a.schema OR a.schema = '' AND n.nspname = ANY (current_schemas(true)))
	ORDER BY p.oid`

// unstableBuiltin matches the built-in stable functions that read the clock, the
// session or other tables. The rest depend only on settings that Versions covers.
var unstableBuiltin = regexp.MustCompile(`^(now|(statement|transaction)_timestamp|current_.*|pg_.*|txid_.*|has_.*_privilege|.*_to_xml.*|(obj|col)_description)$`)

// mention is a name as SQL uses it.
type mention struct {
	sqltext.Name
	call bool
}

func mentions(refs sqltext.Refs, searchPath string) []mention {
	var all []mention
	for _, t := range refs.Tables {
		all = append(all, mention{t.Name, false})
	}
	for _, f := range refs.Calls {
		all = append(all, mention{f, true})
	}
	schemas, _, _ := sqltext.Lex(searchPath)
	for _, m := range all {
		for _, schema := range schemas {
			if m.Schema == "" && schema.IsName() {
				all = append(all, mention{sqltext.Name{Schema: schema.Name(), Name: m.Name.Name}, m.call})
			}
		}
	}
	return all
}

// catalog is the objects that mentions turned out to mean, and what those mention in turn.
type catalog struct {
	objects map[mention][]*object
	refs    map[*object]sqltext.Refs
}

// Resolve follows the steps' SQL through views and function bodies.
func Resolve(ctx context.Context, c *pg.Conn, steps []*project.Step) (map[*project.Step]*Inputs, error) {
	cat := catalog{map[mention][]*object{}, map[*object]sqltext.Refs{}}
	steps = slices.DeleteFunc(slices.Clone(steps), func(s *project.Step) bool { return s.Layer == project.Staging })
	var queue []mention
	for _, s := range steps {
		queue = append(queue, mentions(s.Refs, "")...)
	}
	for len(queue) > 0 {
		var next []mention
		for _, call := range []bool{false, true} {
			found, err := cat.fetch(ctx, c, queue, call)
			if err != nil {
				return nil, err
			}
			next = append(next, found...)
		}
		queue = next
	}
	all := map[*project.Step]*Inputs{}
	for _, s := range steps {
		all[s] = &Inputs{Code: map[string]string{}}
		refs := s.Refs
		if len(refs.Stamps) > 0 && s.Layer != project.DWH {
			refs.Clock = "the time"
		}
		cat.collect(all[s], refs, "", "", map[mention]bool{})
	}
	return all, nil
}

// fetch looks up the new mentions of one kind, and returns what their bodies mention.
func (cat catalog) fetch(ctx context.Context, c *pg.Conn, queue []mention, call bool) (next []mention, err error) {
	var asked []mention
	var schemas, names []string
	for _, m := range queue {
		if _, seen := cat.objects[m]; !seen && m.call == call {
			cat.objects[m] = nil
			asked, schemas, names = append(asked, m), append(schemas, m.Schema), append(names, m.Name.Name)
		}
	}
	if len(asked) == 0 {
		return nil, nil
	}
	found, err := pg.Structs[object](ctx, c, map[bool]string{false: relationsSQL, true: functionsSQL}[call], schemas, names)
	for i := range found {
		o := &found[i]
		cat.objects[asked[o.Asked]] = append(cat.objects[asked[o.Asked]], o)
		body, _, fault := sqltext.Lex(o.Body)
		refs := sqltext.Scan(body)
		if refs.Dynamic = refs.Dynamic || fault != nil; len(refs.Stamps) > 0 {
			refs.Clock = "the time"
		}
		cat.refs[o] = refs
		next = append(next, mentions(refs, o.SearchPath)...)
	}
	return next, err
}

func (cat catalog) collect(in *Inputs, refs sqltext.Refs, searchPath, within string, seen map[mention]bool) {
	unstable := func(what string) {
		if in.Unstable == "" {
			in.Unstable = what + within
		}
	}
	if refs.Clock != "" {
		unstable(refs.Clock)
	}
	if refs.Dynamic && within != "" {
		unstable("EXECUTE")
	}
	for _, m := range mentions(refs, searchPath) {
		for _, o := range cat.objects[m] {
			if o.Kind != "function" && strings.Contains(within, " in function ") {
				in.Opaque = append(in.Opaque, sqltext.Name{Schema: o.Schema, Name: o.Name})
			}
		}
		if seen[m] {
			continue
		}
		seen[m] = true
		if !m.call && m.Schema != "" && searchPath == "" && cat.objects[m] == nil && !slices.Contains(in.Tables, m.Name) {
			in.Tables = append(in.Tables, m.Name) // a step may be about to create it
		}
		for _, o := range cat.objects[m] {
			name := sqltext.Name{Schema: o.Schema, Name: o.Name}
			switch {
			case o.Kind != "function" && (strings.HasPrefix(o.Schema, "pg_") || o.Schema == "information_schema" || o.Schema == "etl"):
				unstable(name.String())
			case o.Kind == "table":
				if !slices.Contains(in.Tables, name) {
					in.Tables = append(in.Tables, name)
				}
			case o.Kind == "function" && o.Definition == "":
				if o.Volatility == "v" || o.Volatility == "s" && unstableBuiltin.MatchString(o.Name) {
					unstable(o.Name + "()")
				}
			default:
				key := o.Kind + " " + name.String()
				in.Code[key] = sqltext.Digest(in.Code[key], o.Definition)
				compiled := o.Language == "c" || o.Language == "internal"
				if o.Body == "" && (o.Volatility == "v" || o.Volatility == "s" && !compiled) {
					unstable(fmt.Sprintf("%s(), which is not immutable", name))
				}
				cat.collect(in, cat.refs[o], o.SearchPath, " in "+key+within, seen)
			}
		}
	}
}

// Links is what the catalog adds to the order of the steps.
func Links(ctx context.Context, c *pg.Conn, inputs map[*project.Step]*Inputs) (project.Links, error) {
	links := project.Links{Reads: map[*project.Step][]sqltext.Name{}, Parents: map[sqltext.Name][]sqltext.Name{}}
	for s, in := range inputs {
		links.Reads[s] = in.Tables
	}
	keys, err := pg.Structs[struct{ ChildSchema, Child, Schema, Name string }](ctx, c, `
		SELECT DISTINCT cn.nspname, c.relname, pn.nspname, p.relname FROM pg_constraint
		JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace
		JOIN pg_class p ON p.oid = confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace
		WHERE contype = 'f' AND cn.nspname IN ('dwh', 'marts') ORDER BY 1, 2, 3, 4`)
	for _, k := range keys {
		child := sqltext.Name{Schema: k.ChildSchema, Name: k.Child}
		links.Parents[child] = append(links.Parents[child], sqltext.Name{Schema: k.Schema, Name: k.Name})
	}
	return links, err
}
