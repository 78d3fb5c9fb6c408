package sqltext

import "strings"

// Passthrough reads a SELECT of one table, with no join or grouping. It maps each
// result column that is just a column of the table to that column; "*" stands for all.
func Passthrough(ts Tokens) (table Name, columns map[string]string, ok bool) {
	parts := ts.Split("from")
	if len(parts) != 2 || !ts[0].Is("select") || !parts[1][0].IsName() || Scan(ts).Groups {
		return table, nil, false
	}
	from := parts[1].Split("where")[0]
	spelt := func(t Token) string {
		if t.Kind == Word {
			return t.Text // MySQL's table names keep their case
		}
		return t.Name()
	}
	_, last := qualified(from, 0)
	if table.Name = spelt(from[last]); last >= 2 {
		table.Schema = spelt(from[last-2])
	}
	rest := from[last+1:].Split("order")
	if len(ts.Split("union")) > 1 || len(from.Split(",")) > 1 || len(from.Split("join")) > 1 || !from.At(last+1).Is("order") && len(rest) > 0 && (len(rest[0]) > 2 || len(rest[0]) == 2 && !rest[0][0].Is("as")) {
		return table, nil, false
	}
	columns = map[string]string{}
	for _, item := range parts[0][1:].Split(",") {
		for item.At(1).Is(".") {
			item = item[2:]
		}
		if len(item) == 1 && item[0].Is("*") {
			columns["*"] = "*"
		} else if n := len(item); n > 0 && item[0].IsName() && item[n-1].IsName() && (n <= 2 || n == 3 && item[1].Is("as")) && !item[0].Is("not", "binary") {
			columns[strings.ToLower(item[n-1].Name())] = strings.ToLower(item[0].Name())
		}
	}
	return table, columns, true
}
