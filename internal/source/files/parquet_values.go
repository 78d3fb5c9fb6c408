package files

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
)

// maxPrecision is that of a numeric's modifier.
const maxPrecision = 1000

// speller appends a value as PostgreSQL reads it.
type speller func([]byte, parquet.Value) []byte

// parquetType is the type of a leaf column.
type parquetType struct {
	sqlType     string
	kind        class
	spell       speller
	nanoseconds bool
}

func newType(sqlType string, spell speller) *parquetType {
	return &parquetType{sqlType: sqlType, kind: classify(sqlType), spell: spell}
}

func logicalType(t parquet.Type) format.LogicalTypeValue {
	if l := t.LogicalType(); l != nil {
		return l.Value
	}
	return nil
}

// typeOf maps a type. The library has brought older annotations up to date, but leaves out those that it does not know.
func typeOf(t parquet.Type, element format.SchemaElement) *parquetType {
	if _, isHalf := element.LogicalType.Value.(*format.Float16Type); isHalf {
		return newType("real", appendFloat16)
	}
	if element.ConvertedType.Valid && element.ConvertedType.V == deprecated.Interval {
		return newType("interval", appendInterval)
	}
	switch l := logicalType(t).(type) {
	case *format.StringType, *format.EnumType, *format.NullType:
		return newType("text", appendBytes)
	case *format.JsonType:
		return newType("jsonb", appendBytes)
	case *format.UUIDType:
		return newType("uuid", appendUUID)
	case *format.DateType:
		return newType("date", func(b []byte, v parquet.Value) []byte {
			return appendTime(b, time.Unix(wholeOf(v)*86400, 0).UTC(), time.DateOnly, "")
		})
	case *format.TimestampType:
		return timestampOf(l.Unit.Value.Duration(), l.IsAdjustedToUTC)
	case *format.TimeType:
		unit := l.Unit.Value.Duration()
		clock := newType(clockType, func(b []byte, v parquet.Value) []byte { return appendDuration(b, time.Duration(wholeOf(v))*unit) })
		clock.nanoseconds = unit == time.Nanosecond
		return clock
	case *format.IntType:
		return integerOf(l)
	case *format.DecimalType:
		sqlType := "numeric"
		if l.Precision >= 1 && l.Precision <= maxPrecision && l.Scale >= 0 && l.Scale <= l.Precision {
			sqlType = fmt.Sprintf("numeric(%d,%d)", l.Precision, l.Scale)
		}
		return newType(sqlType, func(b []byte, v parquet.Value) []byte { return appendDecimal(b, v, int(l.Scale)) })
	}
	return physicalType(t.Kind())
}

func physicalType(kind parquet.Kind) *parquetType {
	switch kind {
	case parquet.Boolean:
		return newType("boolean", func(b []byte, v parquet.Value) []byte { return strconv.AppendBool(b, v.Boolean()) })
	case parquet.Int32:
		return newType("integer", appendWhole)
	case parquet.Int64:
		return newType("bigint", appendWhole)
	case parquet.Float:
		return newType("real", func(b []byte, v parquet.Value) []byte { return strconv.AppendFloat(b, float64(v.Float()), 'f', -1, 32) })
	case parquet.Double:
		return newType(doubleType, func(b []byte, v parquet.Value) []byte { return strconv.AppendFloat(b, v.Double(), 'f', -1, 64) })
	case parquet.Int96:
		return newType(instantType, appendInt96)
	default:
		return newType("bytea", appendBytes)
	}
}

func integerOf(t *format.IntType) *parquetType {
	switch {
	case t.BitWidth == 64 && !t.IsSigned:
		return newType("numeric(20,0)", func(b []byte, v parquet.Value) []byte { return strconv.AppendUint(b, v.Uint64(), 10) })
	case t.BitWidth == 32 && !t.IsSigned:
		return newType("bigint", func(b []byte, v parquet.Value) []byte { return strconv.AppendUint(b, uint64(v.Uint32()), 10) })
	case t.BitWidth == 64:
		return newType("bigint", appendWhole)
	case t.BitWidth == 32, t.BitWidth == 16 && !t.IsSigned:
		return newType("integer", appendWhole)
	}
	return newType("smallint", appendWhole)
}

func timestampOf(unit time.Duration, isUTC bool) *parquetType {
	sqlType, suffix := timestampType, ""
	if isUTC {
		sqlType, suffix = instantType, "+00"
	}
	perSecond := int64(time.Second / unit)
	t := newType(sqlType, func(b []byte, v parquet.Value) []byte {
		n := v.Int64()
		switch { // as DuckDB and PostgreSQL's extensions write them
		case n == math.MaxInt64 && unit != time.Nanosecond:
			return append(b, "infinity"...)
		case n <= -math.MaxInt64 && unit != time.Nanosecond:
			return append(b, "-infinity"...)
		}
		return appendTime(b, time.Unix(n/perSecond, n%perSecond*int64(unit)).UTC(), timestampLayout, suffix)
	})
	t.nanoseconds = unit == time.Nanosecond
	return t
}

func wholeOf(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func appendWhole(b []byte, v parquet.Value) []byte { return strconv.AppendInt(b, wholeOf(v), 10) }

func appendBytes(b []byte, v parquet.Value) []byte { return append(b, v.ByteArray()...) }

func appendUUID(b []byte, v parquet.Value) []byte {
	id := v.ByteArray()
	return fmt.Appendf(b, "%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// appendInt96 spells nanoseconds of the day, followed by a Julian day.
func appendInt96(b []byte, v parquet.Value) []byte {
	const unixEpochDay = 2440588
	x := v.Int96()
	days := int64(int32(x[2])) - unixEpochDay
	nanoseconds := int64(x[1])<<32 | int64(x[0])
	t := time.Unix(days*86400, nanoseconds)
	if days < -unixEpochDay { // Spark counts microseconds in 64 bits, and for the last 6,000 years of that range they wrap around
		t = time.UnixMicro(days*86400e6 + nanoseconds/1e3)
	}
	return appendTime(b, t.UTC(), timestampLayout, "+00")
}

// appendInterval spells three counts: of months, days and milliseconds.
func appendInterval(b []byte, v parquet.Value) []byte {
	count := func(i int) uint32 { return binary.LittleEndian.Uint32(v.ByteArray()[4*i:]) }
	b = fmt.Appendf(b, "%d mons %d days ", count(0), count(1))
	return appendDuration(b, time.Duration(count(2))*time.Millisecond)
}

// appendFloat16 spells a sign, 5 bits of exponent and 10 of fraction. A real holds every such number.
func appendFloat16(b []byte, v parquet.Value) []byte {
	bits := binary.LittleEndian.Uint16(v.ByteArray())
	exponent, fraction := int(bits>>10&0x1f), float64(bits&0x3ff)
	var n float64
	switch {
	case exponent == 0:
		n = math.Ldexp(fraction, -24)
	case exponent < 0x1f:
		n = math.Ldexp(1024+fraction, exponent-25)
	case fraction == 0:
		n = math.Inf(1)
	default:
		n = math.NaN()
	}
	if bits>>15 == 1 {
		n = -n
	}
	return strconv.AppendFloat(b, n, 'f', -1, 64)
}

func appendDecimal(b []byte, v parquet.Value, scale int) []byte {
	n := new(big.Int)
	if v.Kind() == parquet.ByteArray || v.Kind() == parquet.FixedLenByteArray { // two's complement
		raw := v.ByteArray()
		n.SetBytes(raw)
		if len(raw) > 0 && raw[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
		}
	} else {
		n.SetInt64(wholeOf(v))
	}
	if scale <= 0 || scale > maxPrecision {
		b = n.Append(b, 10)
		if scale != 0 {
			b = fmt.Appendf(b, "e%d", -scale)
		}
		return b
	}
	if n.Sign() < 0 {
		b = append(b, '-')
	}
	digits := fmt.Sprintf("%0*s", scale+1, n.Abs(n).String())
	point := len(digits) - scale
	return append(b, digits[:point]+"."+digits[point:]...)
}
