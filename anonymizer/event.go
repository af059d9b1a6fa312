package anonymizer

import (
	"bytes"
	"unicode/utf8"

	"github.com/lethe-cdc/lethe/internal/record"
	"github.com/lethe-cdc/lethe/schema"
)

// unreadable says why an event yields no record. It names a column of the
// plan at most, and never a value.
type unreadable string

func (u unreadable) Error() string { return string(u) }

const (
	errNotJSON   unreadable = "it is not a JSON object in Debezium's form"
	errNotUTF8   unreadable = "it is not UTF-8"
	errNoOp      unreadable = "it has no op, so it is not a Debezium change event"
	errNoOldRow  unreadable = "it lacks the old row, whose place in ClickHouse may differ, so the table lacks REPLICA IDENTITY FULL"
	errNoRow     unreadable = "it lacks the row that its op needs"
	errBadSource unreadable = "its source.lsn or source.ts_ms is not a whole number"
	errBadEpoch  unreadable = "its epoch header is not an epoch"
)

// A row holds the JSON of each of the masker's columns, or nil where the event
// has none. It points into the event.
type row struct {
	present bool
	values  [][]byte
}

// event is the part of a Debezium envelope that Lethe uses.
type event struct {
	// op is 0 for an event without one, and '?' for one of several letters.
	op            byte
	before, after row
	lsn           uint64
	sourceMicros  int64
	// wrapped says that the envelope came inside schema and payload.
	wrapped bool
	// empty says that the value, or its payload, is null: a tombstone.
	empty bool
	// timed says that it has a ts_ms, and other that it has any other field.
	// A heartbeat has only the first.
	timed, other bool
	// unusual says that a value was masked without a shortcut, and so may have been converted.
	unusual bool
}

// decode reads value into m.event, validating all of it.
func (m *masker) decode(value []byte) error {
	e := &m.event
	*e = event{before: row{values: e.before.values}, after: row{values: e.after.values}}
	if len(value) == 0 {
		e.empty = true
		return nil
	}
	if !utf8.Valid(value) {
		return errNotUTF8
	}
	m.scanner.Reset(value)
	err := m.decodeEnvelope()
	if err == nil && !m.scanner.Done() {
		return errNotJSON
	}
	return err
}

// decodeEnvelope leaves mistakes of syntax to the scanner, which remembers them.
func (m *masker) decodeEnvelope() (err error) {
	e, s := &m.event, &m.scanner
	if s.Null() {
		e.empty = true
		return nil
	}
	for name, more := s.First(); more && err == nil; name, more = s.Next() {
		other := true
		switch string(name) {
		case "before":
			m.decodeRow(&e.before)
		case "after":
			m.decodeRow(&e.after)
		case "source":
			err = e.decodeSource(s)
		case "op":
			err = e.decodeOp(s.Value(), &m.unescaped)
		case "payload":
			if e.wrapped {
				return errNotJSON
			}
			e.wrapped = true
			err, other = m.decodeEnvelope(), false
		case "ts_ms":
			e.timed = true
			fallthrough
		case "schema":
			other = false
			fallthrough
		default:
			s.Value()
		}
		e.other = e.other || other
	}
	return err
}

func (e *event) decodeOp(raw []byte, scratch *[]byte) error {
	if raw == nil || raw[0] != '"' {
		return errNotJSON
	}
	e.op = '?'
	if op := record.Text(scratch, raw); len(op) == 1 && op[0] != 0 {
		e.op = op[0]
	}
	return nil
}

func (m *masker) decodeRow(r *row) {
	s := &m.scanner
	clear(r.values)
	if r.present = !s.Null(); !r.present {
		return
	}
	for name, more := s.First(); more; name, more = s.Next() {
		i := m.fields.Index(name)
		if i < 0 && m.discover != nil {
			i = m.discover(string(name))
		}
		if raw := s.Value(); i >= 0 {
			r.values[i] = raw
		}
	}
}

// decodeOldKey reads the header that names the key which a row had before. The
// event that carries it is an insert, so its before is free to hold the result.
func (m *masker) decodeOldKey(header []byte) *row {
	before := &m.event.before
	m.scanner.Reset(header)
	if m.decodeRow(before); !m.scanner.Done() {
		before.present = false
	}
	return before
}

func (e *event) decodeSource(s *record.Scanner) (err error) {
	if s.Null() {
		return nil
	}
	var lsn, file, pos, millis, micros int64
	for name, more := s.First(); more; name, more = s.Next() {
		var into *int64
		switch string(name) {
		case "lsn":
			into = &lsn
		case "pos":
			into = &pos
		case "ts_ms":
			into = &millis
		case "ts_us":
			into = &micros
		case "file":
			file = schema.BinlogPosition(bytes.Trim(s.Value(), `"`), 0)
			continue
		}
		if raw := s.Value(); into != nil && !record.Null(raw) {
			var ok bool
			if *into, ok = record.ParseInt(raw, 64); !ok {
				err = errBadSource
			}
		}
	}
	if micros == 0 && minMicros/1000 <= millis && millis <= maxMicros/1000 {
		micros = millis * 1000
	}
	if file != 0 {
		lsn = file | schema.BinlogPosition(nil, pos)
	}
	// Debezium writes an LSN as a signed long.
	e.lsn, e.sourceMicros = uint64(lsn), min(max(micros, minMicros), maxMicros)
	return err
}
