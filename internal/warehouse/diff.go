package warehouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nightload/internal/project"
	"nightload/internal/source"
	"nightload/internal/sqltext"
)

// A row of the diff table is an operation, the address of the stored row that
// it applies to, and the new values (the stored ones, for a row that leaves).
const (
	op = `"nightload op"`

	opInsert = "'i'"
	opUpdate = "'u'"
	opDrop   = "'d'" // the key is still in the source, but the file no longer gives the row
	opGone   = "'g'" // the source no longer has it

	arriving = op + " IN (" + opInsert + ", " + opUpdate + ")"
	leaving  = op + " IN (" + opDrop + ", " + opGone + ")"
)

// current is the condition that stored row t is not an old version.
func (x *write) current() string {
	if x.Mode == project.History {
		return "t." + validTo + " IS NULL"
	}
	return "true"
}

// live is the condition that stored row t is current and not marked as deleted.
func (x *write) live() string {
	if x.Step.Deletes == project.Mark {
		return x.current() + " AND t." + deletedAt + " IS NULL"
	}
	return x.current()
}

// inLoad is the condition that stored row t could have come from this load at all.
func (x *write) inLoad() string {
	conditions := []string{x.current()}
	if x.Only != nil {
		conditions = append(conditions, x.onlyKeys("t"))
	}
	for _, name := range slices.Sorted(maps.Keys(x.constants)) {
		conditions = append(conditions, fmt.Sprintf("t.%s IS NOT DISTINCT FROM %s::%s", sqltext.Ident(name), x.constants[name].sql, x.keyType(name)))
	}
	return strings.Join(conditions, " AND ")
}

// mirrors reports whether the table is to hold exactly the file's rows.
func (x *write) mirrors() bool { return x.Mode == project.Replace || len(x.staged) == 0 }

// findChanges builds x.diff.
func (x *write) findChanges(ctx context.Context) (err error) {
	// Stored rows in scope leave, as scopeOp, unless the file gives them.
	scope, scopeOp := x.inLoad(), opGone
	keys, columns := x.touchedKeys()
	if x.derived && !x.partial() && x.Step.Deletes == project.Keep {
		scopeOp = opDrop // every row comes from a table that keeps deleted rows itself
	} else if !x.mirrors() {
		if scope, err = x.among(ctx, keys, columns); err != nil {
			return err
		}
		if scope += " AND " + x.current(); x.Step.Deletes != project.Mark || x.tracesIdentity() || x.oneRowPerKey {
			scopeOp = opDrop
		}
	}
	notGiven := "true"
	if x.Identity == nil {
		err = x.pairByValue(ctx, scope, scopeOp)
	} else if notGiven, err = x.pairByIdentity(ctx); err == nil && x.narrowed() {
		err = x.leaveMoved(ctx, notGiven)
	} else if err == nil && (x.mirrors() || !x.oneToOne || !x.tracesIdentity()) {
		err = x.leave(ctx, scopeOp, scope+" AND "+notGiven)
	}
	if err != nil || x.mirrors() || x.Step.Deletes == project.Keep && !x.Rekeyed || x.partial() && x.ReadKeys == nil {
		return err
	}
	if x.partial() {
		// A touched key is left to the comparison above, even if the source has just lost it.
		source, err := x.sourceKeys(ctx)
		if err != nil {
			return err
		}
		keys = fmt.Sprintf("(%s UNION ALL %s)", source, keys)
	}
	present, err := x.among(ctx, keys, columns)
	if err != nil {
		return err
	}
	return x.leave(ctx, opGone, x.inLoad()+" AND NOT "+present+" AND "+notGiven)
}

// narrowed reports whether each row of the delta replaces the one stored row that has a part of its identity.
func (x *write) narrowed() bool {
	return x.partial() && x.single && x.oneRowPerKey && len(x.traced) < len(x.Identity) && source.Contains(x.Identity, x.traced)
}

// leaveMoved finds the stored rows whose identity has changed, or that the file now leaves
// out. A row that was found under its whole identity is nowhere else, so it is not looked for.
func (x *write) leaveMoved(ctx context.Context, notGiven string) error {
	columns := sqltext.List("", x.traced)
	keys := fmt.Sprintf("SELECT %s FROM %s WHERE %s = %s", columns, x.diff, op, opInsert)
	if !x.oneToOne {
		keys += fmt.Sprintf(" UNION ALL (SELECT * FROM %s k EXCEPT SELECT %s FROM %s n)", x.stagedKeys(x.scans, ""), columns, x.fresh)
	}
	moved, count, err := x.workTable(ctx, "moved", "AS "+keys)
	if err != nil || count == 0 && !x.rehearsing {
		return err
	}
	if err := x.sample(ctx, moved, count, nil); err != nil {
		return err
	}
	scope, err := x.among(ctx, moved, x.traced)
	if scope += " AND " + x.current(); err == nil {
		err = x.reach(ctx, scope)
	}
	if err != nil {
		return err
	}
	return x.leave(ctx, opDrop, scope+" AND "+notGiven)
}

// leave adds the stored rows that meet a condition to the diff.
func (x *write) leave(ctx context.Context, as, condition string) error {
	if as == opGone {
		condition += " AND " + x.live()
	}
	return x.side.Exec(ctx, fmt.Sprintf(`%sINSERT INTO %s SELECT %s::"char", %s, %s FROM %s t WHERE %s AND %s`,
		probing, x.diff, as, x.address(), sqltext.List("t.", x.columns)+x.dated(""), x.stored, condition, x.confined()))
}
