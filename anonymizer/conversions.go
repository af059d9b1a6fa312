package anonymizer

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/lethe-cdc/lethe/internal/record"
	"github.com/lethe-cdc/lethe/schema"
)

// converts reports whether the row that was just masked has a value that
// ClickHouse cannot hold as it is. docs/types.md lists the conversions.
func (m *masker) converts() bool {
	if m.event.op == 'd' || !m.event.unusual {
		return false
	}
	for i, raw := range m.event.after.values {
		c := &m.columns[i]
		switch {
		case raw == nil || c.Rule.Name == nullRule:
		case record.Null(raw):
			if c.Stored.Array {
				return true
			}
		case c.Source.Kind != schema.Decimal && !dated(c.Source.Kind):
		case !c.Source.Array:
			if converted(c.Source.Kind, raw) {
				return true
			}
		case !record.Elements(raw, func(element []byte) bool { return record.Null(element) || !converted(c.Source.Kind, element) }):
			return true
		}
	}
	return false
}

func dated(kind schema.Kind) bool {
	return kind == schema.Date || kind == schema.Timestamp || kind == schema.TimestampTZ
}

func converted(kind schema.Kind, raw []byte) bool {
	if !dated(kind) {
		return notANumber(kind, raw)
	}
	micros := instantOf(kind, raw)
	return micros != clamp(micros)
}

// instantOf returns a date or timestamp before it is clamped. No spelling of one needs an escape.
func instantOf(kind schema.Kind, raw []byte) (micros int64) {
	// A value that cannot be read is refused when it is masked.
	if kind == schema.Date {
		micros, _ = dateMicros(raw)
	} else {
		micros, _ = timestampMicros(bytes.Trim(raw, `"`), raw[0] == '"')
	}
	return micros
}

// notANumber reports whether raw is the one value of a numeric(p,s) that no Decimal holds.
func notANumber(kind schema.Kind, raw []byte) bool {
	return kind == schema.Decimal && string(raw) == `"NAN"`
}

// blursKey reports whether converting a value could give two rows one key.
// Infinity is let through, since it is the usual end of a period in a key.
func (m *masker) blursKey(c *column, raw []byte) bool {
	kind := c.Source.Kind
	return (dated(kind) || notANumber(kind, raw)) && slices.Contains(m.table.Key, c.Name) &&
		(!dated(kind) || outOfRange(instantOf(kind, raw)))
}

// javaArrays matches what Debezium makes of a text array of several
// dimensions: Java's name for each inner array.
var javaArrays = regexp.MustCompile(`^\[("\[+L[\w.]+;@[0-9a-f]+",?)+\]$`)

func nested(raw []byte) bool { return bytes.HasPrefix(raw, []byte(`["[`)) && javaArrays.Match(raw) }
