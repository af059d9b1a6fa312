package anonymizer

import (
	"bytes"
	"fmt"

	"github.com/go-faster/jx"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/record"
	"github.com/lethe-cdc/lethe/schema"
)

// A masker turns the events of one table into clean records. It reuses its
// buffers, so it serves one goroutine.
type masker struct {
	table   *schema.Table
	columns []column
	fields  record.Fields
	// key holds the indexes of the key's columns.
	key     []int
	secrets secrets
	// discover is asked about a field that is not a column, and returns its new
	// index or -1. Without it such a field is withheld.
	discover func(name string) int

	decoder                      jx.Decoder
	event                        event
	unescaped, converted, masked []byte
}

type column struct {
	schema.Column
	label []byte
	mask  func(dst, text []byte, with *secrets) []byte
}

// position is where an event lies in its raw topic.
type position struct {
	epoch  int
	offset int64
}

// output gathers clean records in one buffer, so that they cost no allocation.
type output struct {
	buffer  []byte
	records []cleanRecord
}

type cleanRecord struct {
	key, value []byte
}

func (o *output) reset() { o.buffer, o.records = o.buffer[:0], o.records[:0] }

// outcome says what an event came to.
type outcome int

const (
	// masked: the event's records are in the output.
	masked outcome = iota
	// ignored: a tombstone or a heartbeat, which says nothing of a row.
	ignored
	// skipped: an op that is not a change of a row.
	skipped
	// truncated: the source table was emptied.
	truncated
)

func newMasker(table *schema.Table, salt string) (*masker, error) {
	m := &masker{table: table, secrets: secrets{salt: []byte(salt)}}
	for _, c := range table.Kept() {
		if _, known := rules[c.Rule.Name]; !known {
			return nil, fault.New("upgrade this worker", "the plan masks %s.%s by the rule %q, which this build lacks", table.Name, c.Name, c.Rule.Name)
		}
		m.addColumn(c)
	}
	for _, name := range table.Key {
		m.key = append(m.key, m.fields.Index([]byte(name)))
	}
	return m, nil
}

func (m *masker) addColumn(c schema.Column) int {
	m.columns = append(m.columns, column{Column: c, label: record.Label(c.Name), mask: rules[c.Rule.Name].mask})
	m.event.before.values = append(m.event.before.values, nil)
	m.event.after.values = append(m.event.after.values, nil)
	return m.fields.Add(c.Name)
}

// mask adds the clean records of one event to out. An error is always
// [unreadable], and leaves out as it was.
func (m *masker) mask(out *output, value []byte, at position) (outcome, error) {
	if err := m.decode(value); err != nil {
		return ignored, err
	}
	return m.maskDecoded(out, at)
}

func (m *masker) maskDecoded(out *output, at position) (outcome, error) {
	e := &m.event
	switch e.op {
	case 'c', 'u', 'r', 'd':
	case 't':
		return truncated, nil
	case 0:
		if e.empty || e.timed && !e.other {
			return ignored, nil
		}
		return ignored, errNoOp
	default:
		return skipped, nil
	}
	buffered, count := len(out.buffer), len(out.records)
	err := m.maskChange(out, at)
	if err != nil {
		out.buffer, out.records = out.buffer[:buffered], out.records[:count]
	}
	return masked, err
}

func (m *masker) maskChange(out *output, at position) error {
	e := &m.event
	if e.op == 'd' {
		return m.emitDelete(out, at)
	}
	if !e.after.present {
		return errNoRow
	}
	if e.op == 'u' && e.before.present {
		// The update left this large value alone, so the old row's is still right.
		for i, raw := range e.after.values {
			if unavailable(raw) && !record.Null(e.before.values[i]) {
				e.after.values[i] = e.before.values[i]
			}
		}
		if m.changed(m.key) {
			if err := m.emitDelete(out, at); err != nil {
				return err
			}
		}
	}
	return m.emit(out, &e.after, at, false)
}

// changed reports whether an update shows a new value in any of the columns.
func (m *masker) changed(columns []int) bool {
	for _, i := range columns {
		if old := m.event.before.values[i]; old != nil && !bytes.Equal(old, m.event.after.values[i]) {
			return true
		}
	}
	return false
}

// emitDelete writes the marker for the event's old row. A lost delete would
// leave the row in ClickHouse for good, so if the row cannot be read whole,
// the marker holds its key alone.
func (m *masker) emitDelete(out *output, at position) error {
	before := &m.event.before
	if !before.present {
		return errNoRow
	}
	err := m.emit(out, before, at, true)
	if err == nil || len(m.key) == 0 {
		return err
	}
	key, err := m.appendKey(out, before)
	if err != nil {
		return err
	}
	start := len(out.buffer)
	out.buffer = m.metadata(at, true).Close(append(append(out.buffer, key[:len(key)-1]...), ','))
	out.records = append(out.records, cleanRecord{key: key, value: out.buffer[start:]})
	return nil
}

func (m *masker) emit(out *output, r *row, at position, deleted bool) error {
	key, err := m.appendKey(out, r)
	if err != nil {
		return err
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
	start := len(out.buffer)
	out.buffer = m.metadata(at, deleted).Close(buffer)
	out.records = append(out.records, cleanRecord{key: key, value: out.buffer[start:]})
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
	for _, i := range m.key {
		if record.Null(r.values[i]) {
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

func (m *masker) appendField(dst []byte, c *column, raw []byte) ([]byte, error) {
	dst = append(dst, c.label...)
	ok := true
	switch {
	case record.Null(raw):
		if !c.Stored.Nullable {
			return nil, unreadable(fmt.Sprintf("column %q is NULL, which the plan does not allow", c.Name))
		}
		dst = append(dst, raw...)
	case unavailable(raw):
		return nil, unreadable(fmt.Sprintf("column %q holds a TOAST placeholder, so the table lacks REPLICA IDENTITY FULL", c.Name))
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
	text, ok := m.storedText(c, raw)
	if !ok {
		return dst, false
	}
	return record.AppendValue(dst, c.Stored.Kind, text), true
}

// storedText returns the masked text of a value, good until the next call.
func (m *masker) storedText(c *column, raw []byte) ([]byte, bool) {
	text, ok := m.text(c.Source, raw)
	if !ok || c.mask == nil {
		return text, ok
	}
	m.masked = c.mask(m.masked[:0], text, &m.secrets)
	return m.masked, true
}
