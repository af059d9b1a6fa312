package anonymizer

import (
	"fmt"

	"github.com/lethe-cdc/lethe/internal/record"
	"github.com/lethe-cdc/lethe/schema"
)

// emitDelete writes the marker for a row. A lost delete would leave the row in
// ClickHouse for good, so if it cannot be read whole, the marker holds less.
func (m *masker) emitDelete(out *output, r *row, at position) error {
	if err := m.emit(out, r, at, true); err == nil || len(m.key) == 0 {
		return err
	}
	if len(m.markerFields) > len(m.key) && m.emitBare(out, r, m.markerFields, at) == nil {
		return nil
	}
	return m.emitBare(out, r, m.key, at)
}

// emitBare writes a delete marker that holds only some columns.
func (m *masker) emitBare(out *output, r *row, columns []int, at position) error {
	key, err := m.appendKey(out, r)
	if err != nil {
		return err
	}
	buffer := append(out.buffer, '{')
	for _, i := range columns {
		if r.values[i] == nil {
			continue
		}
		if buffer, err = m.appendField(buffer, &m.columns[i], r.values[i]); err != nil {
			return err
		}
		buffer = append(buffer, ',')
	}
	m.add(out, r, key, m.metadata(at, true).Close(buffer))
	return nil
}

// add ends a record. buffer is out's with the value appended, or nil for a tombstone.
func (m *masker) add(out *output, r *row, key, buffer []byte) {
	clean := cleanRecord{key: key, route: key}
	if buffer != nil {
		clean.value, out.buffer = buffer[len(out.buffer):], buffer
	}
	if len(m.partitionBy) > 0 {
		start := len(out.buffer)
		for n, i := range m.partitionBy {
			var text []byte
			if !record.Null(r.values[i]) {
				text, _ = m.storedText(&m.columns[i], r.values[i]) // Any partition will do for a value that is unreadable.
			}
			out.buffer = record.AppendRoute(out.buffer, n, text)
		}
		clean.route = out.buffer[start:]
	}
	out.records = append(out.records, clean)
}

func (m *masker) emit(out *output, r *row, at position, deleted bool) error {
	key, err := m.appendKey(out, r)
	if err != nil {
		return err
	}
	if m.keyholder != nil {
		token, _ := m.holderOf(r)
		m.secrets.key = m.guard.keys[token]
	}
	buffer := append(out.buffer, '{')
	for i := range m.columns {
		c, raw := &m.columns[i], r.values[i]
		if raw == nil {
			if c.mask != nil {
				// The column may have been renamed to one that passes through.
				return unreadable(fmt.Sprintf("it lacks the masked column %q", c.Name))
			}
			continue
		}
		if buffer, err = m.appendField(buffer, c, raw); err != nil {
			return err
		}
		buffer = append(buffer, ',')
	}
	m.add(out, r, key, m.metadata(at, deleted).Close(buffer))
	return nil
}

func (m *masker) metadata(at position, deleted bool) record.Metadata {
	e := &m.event
	return record.Metadata{
		LSN: e.lsn, Version: schema.Version(at.epoch, at.offset, deleted),
		Deleted: deleted, Op: e.op, SourceMicros: e.sourceMicros,
	}
}

// appendKey adds the masked key of r to out's buffer and returns it. The key
// comes from the row: the event's own Kafka key and headers are never read.
func (m *masker) appendKey(out *output, r *row) (_ []byte, err error) {
	if len(m.key) == 0 {
		return nil, nil
	}
	buffer, separator := out.buffer, byte('{')
	for n, i := range m.key {
		if r.values[i] == nil || n < len(m.table.Key) && record.Null(r.values[i]) {
			return nil, unreadable(fmt.Sprintf("it lacks the key column %q", m.columns[i].Name))
		}
		if buffer, err = m.appendField(append(buffer, separator), &m.columns[i], r.values[i]); err != nil {
			return nil, err
		}
		separator = ','
	}
	start := len(out.buffer)
	out.buffer = append(buffer, '}')
	return out.buffer[start:], nil
}

var jsonNull = []byte("null")

func (m *masker) appendField(dst []byte, c *column, raw []byte) ([]byte, error) {
	dst = append(dst, c.label...)
	if c.shortcut != nil {
		if done, ok := c.shortcut(m, dst, c, raw); ok {
			return done, nil
		}
	}
	m.event.unusual = m.event.unusual || c.Stored.Array || !record.Null(raw)
	// A row with no key is nobody's, so no key could ever be destroyed.
	if c.Rule.Name == nullRule || c.keyed && m.secrets.key == nil {
		raw = jsonNull
	}
	ok := true
	switch {
	case record.Null(raw):
		if !c.Stored.Nullable {
			return nil, unreadable(fmt.Sprintf("column %q is NULL, which the plan does not allow", c.Name))
		}
		dst = append(dst, raw...)
	case unavailable(raw):
		return nil, unreadable(fmt.Sprintf("column %q holds a TOAST placeholder, so the table lacks REPLICA IDENTITY FULL", c.Name))
	case m.blursKey(c, raw):
		return nil, unreadable(fmt.Sprintf("the key column %q holds NaN, or a date outside the years 1 to 9999", c.Name))
	case c.Source.Array && nested(raw):
		return nil, unreadable(fmt.Sprintf("column %q holds an array of several dimensions", c.Name))
	case c.Source.Kind == untyped && c.mask == nil:
		dst = append(dst, raw...)
	case c.Source.Array || c.Source.Kind == untyped && raw[0] == '[':
		dst, ok = m.appendArray(dst, c, raw)
	default:
		dst, ok = m.appendValue(dst, c, raw)
	}
	if !ok {
		return nil, unreadable(fmt.Sprintf("column %q holds a value that does not fit its type or rule", c.Name))
	}
	return dst, nil
}

func (m *masker) appendArray(dst []byte, c *column, raw []byte) ([]byte, bool) {
	dst = append(dst, '[')
	start := len(dst)
	ok := record.Elements(raw, func(element []byte) (ok bool) {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		if record.Null(element) {
			dst = append(dst, element...)
			return true
		}
		dst, ok = m.appendValue(dst, c, element)
		return ok
	})
	return append(dst, ']'), ok
}

func (m *masker) appendValue(dst []byte, c *column, raw []byte) ([]byte, bool) {
	text, kept, ok := m.maskValue(c, raw)
	switch {
	case !ok:
		return dst, false
	case !kept:
		return append(dst, "null"...), c.Stored.Nullable || c.Stored.Array
	case c.Source.Kind == untyped && c.Rule.Name == bucketRule && raw[0] != '"':
		return append(dst, text...), true
	}
	return record.AppendValue(dst, c.Stored.Kind, text), true
}

// storedText returns the masked text of a value, good until the next call. Like
// NULL, a value that its rule withholds has none.
func (m *masker) storedText(c *column, raw []byte) ([]byte, bool) {
	text, _, ok := m.maskValue(c, raw)
	return text, ok
}

// maskValue is storedText, which also says whether the value is kept, and not made NULL.
func (m *masker) maskValue(c *column, raw []byte) (text []byte, kept, ok bool) {
	if notANumber(c.Source.Kind, raw) {
		return nil, false, true
	}
	if text, ok = m.text(c.sourceType(raw), raw); !ok || c.mask == nil {
		return text, true, ok
	}
	m.secrets.place = c.place
	m.masked, kept = c.mask(m.masked[:0], text, &m.secrets)
	if kind := c.Stored.Kind; kept && (kind == schema.Float32 || kind == schema.Float64) {
		// A float has one spelling, which a record rebuilt from ClickHouse shares.
		m.converted, _ = record.AppendFloat(m.converted[:0], kind, m.masked)
		return m.converted, true, true
	}
	return m.masked, kept, true
}
