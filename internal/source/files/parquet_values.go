package files

import (
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

func logical(t parquet.Type) any {
	if l := t.LogicalType(); l != nil {
		return l.Value
	}
	return nil
}

func isDecimal(t parquet.Type) bool { _, ok := logical(t).(*format.DecimalType); return ok }

func isBinary(t parquet.Type) bool {
	return logical(t) == nil && (t.Kind() == parquet.ByteArray || t.Kind() == parquet.FixedLenByteArray)
}

// appendValue spells a value as PostgreSQL reads it.
func appendValue(b []byte, t parquet.Type, v parquet.Value) []byte {
	const layout = "2006-01-02 15:04:05.999999999"
	whole := v.Int64()
	if v.Kind() == parquet.Int32 {
		whole = int64(v.Int32())
	}
	switch l := logical(t).(type) {
	case *format.DateType:
		return time.Unix(whole*86400, 0).UTC().AppendFormat(b, time.DateOnly)
	case *format.TimestampType:
		perSecond := int64(time.Second / l.Unit.Value.Duration())
		if b = time.Unix(whole/perSecond, whole%perSecond*int64(l.Unit.Value.Duration())).UTC().AppendFormat(b, layout); l.IsAdjustedToUTC {
			b = append(b, "+00"...)
		}
		return b
	case *format.TimeType:
		return time.Unix(0, whole*int64(l.Unit.Value.Duration())).UTC().AppendFormat(b, "15:04:05.999999")
	case *format.UUIDType:
		id := v.ByteArray()
		return fmt.Appendf(b, "%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	case *format.IntType:
		if !l.IsSigned && v.Kind() == parquet.Int32 {
			whole = int64(v.Uint32())
		} else if !l.IsSigned {
			return strconv.AppendUint(b, v.Uint64(), 10)
		}
	case *format.DecimalType:
		return appendDecimal(b, v, whole, int(l.Scale))
	}
	switch v.Kind() {
	case parquet.Boolean:
		return strconv.AppendBool(b, v.Boolean())
	case parquet.Int32, parquet.Int64:
		return strconv.AppendInt(b, whole, 10)
	case parquet.Float:
		return strconv.AppendFloat(b, float64(v.Float()), 'f', -1, 32)
	case parquet.Double:
		return strconv.AppendFloat(b, v.Double(), 'f', -1, 64)
	case parquet.Int96: // nanoseconds of the day, then the Julian day
		x := v.Int96()
		return append(time.Unix((int64(x[2])-2440588)*86400, int64(x[1])<<32|int64(x[0])).UTC().AppendFormat(b, layout), "+00"...)
	default:
		return append(b, v.ByteArray()...)
	}
}

func appendDecimal(b []byte, v parquet.Value, whole int64, scale int) []byte {
	n := big.NewInt(whole)
	if v.Kind() == parquet.ByteArray || v.Kind() == parquet.FixedLenByteArray { // two's complement
		raw := v.ByteArray()
		if n.SetBytes(raw); len(raw) > 0 && raw[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
		}
	}
	if n.Sign() < 0 {
		b = append(b, '-')
	}
	digits := fmt.Sprintf("%0*s", scale+1, n.Abs(n).String())
	if b = append(b, digits[:len(digits)-scale]...); scale > 0 {
		b = append(append(b, '.'), digits[len(digits)-scale:]...)
	}
	return b
}

// nestedValue assembles a node's value from its leaves' values, by their
// definition and repetition levels. one is set for a single element of a repeated node.
func nestedValue(n parquet.Node, leaves [][]parquet.Value, defined, repeated int, one bool) any {
	if !one && !n.Required() {
		if defined++; leaves[0][0].DefinitionLevel() < defined {
			return map[bool]any{true: []any{}}[n.Repeated()]
		}
	}
	if !one && n.Repeated() {
		var list []any
		rest := append([][]parquet.Value{}, leaves...)
		for len(rest[0]) > 0 {
			element := make([][]parquet.Value, len(rest))
			for i, values := range rest {
				end := 1
				for end < len(values) && values[end].RepetitionLevel() > repeated+1 {
					end++
				}
				element[i], rest[i] = values[:end], values[end:]
			}
			list = append(list, nestedValue(n, element, defined, repeated+1, true))
		}
		return list
	}
	if n.Leaf() {
		text := appendValue(nil, n.Type(), leaves[0][0])
		if kind := n.Type().Kind(); isBinary(n.Type()) {
			return text
		} else if (isDecimal(n.Type()) || kind != parquet.ByteArray && kind != parquet.FixedLenByteArray) && json.Valid(text) {
			return json.RawMessage(text)
		}
		return string(text)
	}
	object := map[string]any{}
	for _, f := range n.Fields() {
		count := countLeaves(f)
		object[f.Name()], leaves = nestedValue(f, leaves[:count], defined, repeated, false), leaves[count:]
	}
	return unwrapGroup(n, object)
}

// unwrapGroup turns the groups in which Parquet wraps lists and maps into plain ones.
func unwrapGroup(n parquet.Node, object map[string]any) any {
	inner := n.Fields()[0]
	list, _ := object[inner.Name()].([]any)
	switch logical(n.Type()).(type) {
	case *format.ListType:
		for i := 0; i < len(list) && len(inner.Fields()) == 1; i++ {
			list[i] = list[i].(map[string]any)[inner.Fields()[0].Name()]
		}
		return list
	case *format.MapType:
		entries := map[string]any{}
		for _, entry := range list {
			pair := entry.(map[string]any)
			entries[fmt.Sprintf("%s", pair["key"])] = pair["value"]
		}
		return entries
	}
	return object
}
