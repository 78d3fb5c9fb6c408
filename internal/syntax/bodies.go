package syntax

import (
	"encoding/json"
	"strings"

	"github.com/sqlc-dev/oliphant"
	"github.com/sqlc-dev/oliphant/ast"
)

// addBody notes what the quoted body of a CREATE FUNCTION or DO statement mentions.
func (m *Mentions) addBody(statement *ast.Node, text string) {
	options, language := statement.GetCreateFunctionStmt().GetOptions(), "sql"
	if block := statement.GetDoStmt(); block != nil {
		options, language = block.Args, "plpgsql"
	}
	var body string
	for _, n := range options {
		switch option := n.GetDefElem(); option.GetDefname() {
		case "language":
			language = option.Arg.GetString_().GetSval()
		case "as":
			body = strings.Join(words(append(option.Arg.GetList().GetItems(), option.Arg)), " ")
		}
	}
	first := len(m.Tables)
	switch {
	case body == "", language == "c", language == "internal": // the catalog's volatility speaks for compiled code
	case language == "sql":
		m.addSQL(body)
	case language == "plpgsql":
		m.addPLpgSQL(text, body)
	default:
		m.guess(body, "code in "+language)
	}
	for i := first; i < len(m.Tables); i++ {
		m.Tables[i].Pos = 0 // its offset is within the body
	}
}

// plExpression is SQL within PL/pgSQL.
type plExpression struct {
	Query     string `json:"query"`
	ParseMode int    `json:"parseMode"`
}

// The parse mode of a whole statement, and the first of those of assignments. Between them is that of an expression.
const (
	plStatement  = 0
	plAssignment = 3
)

// addPLpgSQL goes through the parser's JSON for a function, in which each piece of SQL is a PLpgSQL_expr.
func (m *Mentions) addPLpgSQL(definition, body string) {
	tree, err := guarded(func() (string, error) { return oliphant.ParsePlPgSqlToJSON(definition) })
	if err != nil {
		m.guess(body, "PL/pgSQL that could not be parsed ("+err.Error()+")")
		return
	}
	decoder := json.NewDecoder(strings.NewReader(tree))
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		switch token {
		case "PLpgSQL_stmt_dynexecute", "PLpgSQL_stmt_dynfors", "dynquery":
			m.guess(body, "EXECUTE")
		case "PLpgSQL_expr":
			var e plExpression
			if decoder.Decode(&e) == nil {
				m.addSQL(e.sql())
			}
		}
	}
}

func (e plExpression) sql() string {
	switch {
	case e.ParseMode == plStatement:
		return e.Query
	case e.ParseMode >= plAssignment: // the target is read as an expression too, for its subscripts
		target, value, _ := strings.Cut(e.Query, "=")
		return "SELECT " + strings.TrimSuffix(target, ":") + ", " + value
	}
	return "SELECT " + e.Query
}
