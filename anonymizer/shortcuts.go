package anonymizer

import (
	"github.com/lethe-cdc/lethe/internal/record"
	"github.com/lethe-cdc/lethe/schema"
)

// A shortcut appends the usual values of a common sort of column, as appendField would but
// with none of its questions. It reports false for any other value, and that is then masked in full.
type shortcut func(m *masker, dst []byte, c *column, raw []byte) ([]byte, bool)

// shortcutOf returns a column's shortcut, or nil.
func shortcutOf(c *column) shortcut {
	switch kind := c.Source.Kind; {
	case c.Source.Array || c.Source.Form != "" || c.keyed:
	case c.mask != nil:
		if kind == schema.Text && c.Stored.Kind == schema.Text {
			return maskedText
		}
	case kind == schema.Text:
		return func(_ *masker, dst []byte, _ *column, raw []byte) ([]byte, bool) {
			return append(dst, raw...), plainText(raw)
		}
	case kind == schema.Int16, kind == schema.Int32, kind == schema.Int64:
		bits := map[schema.Kind]int{schema.Int16: 16, schema.Int32: 32, schema.Int64: 64}[kind]
		return func(_ *masker, dst []byte, _ *column, raw []byte) ([]byte, bool) {
			return append(dst, raw...), fitsInteger(raw, bits)
		}
	case kind == schema.Decimal:
		return func(_ *masker, dst []byte, c *column, raw []byte) ([]byte, bool) {
			return append(dst, raw...), raw[0] == '"' && record.FitsDecimal(raw[1:len(raw)-1], c.Source.Precision, c.Source.Scale)
		}
	case kind == schema.Timestamp, kind == schema.TimestampTZ:
		return instant
	}
	return nil
}

// plainText reports whether raw is a string with no escape, which cannot be a placeholder.
func plainText(raw []byte) bool {
	return raw[0] == '"' && raw[1] != '_' && raw[1] != 'X' && record.Plain(raw[1:len(raw)-1])
}

func maskedText(m *masker, dst []byte, c *column, raw []byte) ([]byte, bool) {
	if !plainText(raw) {
		return dst, false
	}
	masked, kept := c.mask(append(dst, '"'), raw[1:len(raw)-1], &m.secrets)
	return append(masked, '"'), kept && (c.hex || record.Plain(masked[len(dst)+1:]))
}

func instant(_ *masker, dst []byte, _ *column, raw []byte) ([]byte, bool) {
	const stored = `"2006-01-02T15:04:05.000000Z"`
	var micros int64
	var ok bool
	if raw[0] == '"' {
		micros, ok = record.ParseTimestamp(raw[1 : len(raw)-1])
	} else {
		micros, ok = record.ParseInt(raw, 64)
	}
	switch {
	case !ok || micros != clamp(micros):
		return dst, false
	case len(raw) == len(stored) && raw[20] == '.' && raw[27] == 'Z':
		return append(dst, raw...), true
	}
	return append(record.AppendTimestamp(append(dst, '"'), micros), '"'), true
}
