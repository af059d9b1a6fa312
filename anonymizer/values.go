package anonymizer

import (
	"bytes"
	"encoding/base64"
	"math"
	"regexp"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/lethe-cdc/lethe/internal/record"
	"github.com/lethe-cdc/lethe/schema"
)

// The years 1 to 9999, which RFC 3339 and ClickHouse both hold.
const (
	minMicros = -62135596800 * 1_000_000
	maxMicros = 253402300800*1_000_000 - 1
)

// How Debezium 3.7 writes Postgres's infinite dates and timestamps.
const (
	infiniteMicros         = math.MaxInt64
	negativeInfiniteMicros = math.MinInt64
	infiniteDays           = 2146033979
	negativeInfiniteDays   = -2147472691
)

// untyped is the kind of every column when there is no catalog.
const untyped schema.Kind = "untyped"

// sourceType returns the type of a column's value. With no catalog, the rule date
// takes a number for days if that makes it a date, and otherwise for microseconds.
func (c *column) sourceType(raw []byte) schema.Type {
	if c.Source.Kind != untyped || c.Rule.Name != dateRule || !fitsInteger(raw, 64) {
		return c.Source
	}
	if micros, ok := dateMicros(raw); ok && !outOfRange(micros) {
		return schema.Type{Kind: schema.Date}
	}
	return schema.Type{Kind: schema.Timestamp}
}

// text returns the text of a value that is not NULL, given in the encoding of
// Lethe's connector config. It reports false if raw is not a value of the
// type, or is a decimal that does not fit it. The result is good until the
// next call.
func (m *masker) text(t schema.Type, raw []byte) ([]byte, bool) {
	quoted := raw[0] == '"'
	text := record.Text(&m.unescaped, raw)
	if t.Form != "" {
		return m.respell(t, text, quoted)
	}
	ok := false
	switch t.Kind {
	case schema.Text, schema.Literal, schema.JSON, schema.Numeric:
		return text, quoted
	case untyped:
		return text, raw[0] != '{' && raw[0] != '['
	case schema.Bool:
		return text, raw[0] == 't' || raw[0] == 'f'
	case schema.Int16:
		return text, fitsInteger(raw, 16)
	case schema.Int32:
		return text, fitsInteger(raw, 32)
	case schema.Int64:
		return text, fitsInteger(raw, 64)
	case schema.UInt64:
		_, err := strconv.ParseUint(string(raw), 10, 64)
		return text, err == nil
	case schema.Decimal:
		return text, quoted && record.FitsDecimal(text, t.Precision, t.Scale)
	case schema.UUID:
		_, err := uuid.ParseBytes(text)
		return text, quoted && len(text) == 36 && err == nil
	case schema.Bytes:
		var err error
		m.converted, err = base64.StdEncoding.AppendDecode(m.converted[:0], text)
		return text, quoted && err == nil
	case schema.Float32, schema.Float64:
		m.converted, ok = record.AppendFloat(m.converted[:0], t.Kind, text)
	case schema.Time:
		micros, err := strconv.ParseInt(string(raw), 10, 64)
		if ok = err == nil && 0 <= micros && micros <= record.MicrosPerDay; ok {
			m.converted = record.AppendClock(m.converted[:0], micros)
		}
	case schema.Date:
		var micros int64
		if micros, ok = dateMicros(raw); ok {
			m.converted = record.AppendDate(m.converted[:0], time.UnixMicro(clamp(micros)).UTC())
		}
	case schema.Timestamp, schema.TimestampTZ:
		var micros int64
		if micros, ok = timestampMicros(text, quoted); ok {
			m.converted = record.AppendTimestamp(m.converted[:0], clamp(micros))
		}
	}
	return m.converted, ok
}

func fitsInteger(raw []byte, bits int) bool {
	_, ok := record.ParseInt(raw, bits)
	return ok
}

// clamp turns an instant outside the years 1 to 9999 into the first or last
// one in them, which sorts the same way.
func clamp(micros int64) int64 { return min(max(micros, minMicros), maxMicros) }

// outOfRange reports whether an instant is finite, and outside the years 1 to 9999.
func outOfRange(micros int64) bool {
	return micros != clamp(micros) && micros != infiniteMicros && micros != negativeInfiniteMicros
}

// dateMicros and timestampMicros are exact within the years 1 to 9999. Beyond
// them they keep only the side, and whether the value is infinite.
func dateMicros(raw []byte) (int64, bool) {
	days, ok := record.ParseInt(raw, 32)
	switch days {
	case infiniteDays:
		return infiniteMicros, true
	case negativeInfiniteDays:
		return negativeInfiniteMicros, true
	}
	return min(max(days, minMicros/record.MicrosPerDay-1), maxMicros/record.MicrosPerDay+1) * record.MicrosPerDay, ok
}

func timestampMicros(text []byte, quoted bool) (int64, bool) {
	switch {
	case !quoted:
		return record.ParseInt(text, 64)
	case string(text) == "infinity":
		return infiniteMicros, true
	case string(text) == "-infinity":
		return negativeInfiniteMicros, true
	case bytes.HasPrefix(text, []byte("+")):
		return maxMicros + 1, signedYear.Match(text)
	case bytes.HasPrefix(text, []byte("-")):
		return minMicros - 1, signedYear.Match(text)
	}
	return record.ParseTimestamp(text)
}

// signedYear matches ISO 8601's form for the years that RFC 3339 lacks.
var signedYear = regexp.MustCompile(`^[+-]\d{4,}-\d\d-\d\dT[\d:.]+Z$`)

const placeholder = "__debezium_unavailable_value"

// placeholders holds each form in which Debezium says that an update did not
// carry a large (TOAST) value: as text, bytes, hstore, and arrays of those, of
// UUIDs and of numbers.
var placeholders = func() map[string]bool {
	asText := strconv.Quote(placeholder)
	asBytes := strconv.Quote(base64.StdEncoding.EncodeToString([]byte(placeholder)))
	asMap := "{" + asText + ":" + asText + "}"
	var asNumbers []byte
	for _, c := range []byte(placeholder) {
		asNumbers = strconv.AppendInt(append(asNumbers, ','), int64(c), 10)
	}
	return map[string]bool{
		asText: true, asBytes: true, asMap: true, strconv.Quote(asMap): true,
		"[" + asText + "]": true, "[" + asBytes + "]": true, "[" + string(asNumbers[1:]) + "]": true,
		`["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`: true,
	}
}()

func unavailable(raw []byte) bool {
	if len(raw) < len(placeholder) || len(raw) > 256 {
		return false
	}
	if raw[0] != '"' {
		// No form holds white space, but a file may have it between the elements.
		return placeholders[string(bytes.Join(bytes.Fields(raw), nil))]
	}
	return (raw[1] == '_' || raw[1] == 'X' || raw[1] == '{') && placeholders[string(raw)]
}
