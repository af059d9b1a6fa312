package anonymizer

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/go-faster/jx"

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
	d := &m.decoder
	d.ResetBytes(value)
	//nolint:errorlint // Only a bare EOF means that nothing follows; a wrapped one is a truncated second value.
	if err := m.decodeEnvelope(d); errors.Is(err, errBadSource) {
		return errBadSource
	} else if err != nil || d.Skip() != io.EOF {
		return errNotJSON
	}
	return nil
}

func (m *masker) decodeEnvelope(d *jx.Decoder) error {
	e := &m.event
	if d.Next() == jx.Null {
		e.empty = true
		return d.Null()
	}
	return d.ObjBytes(func(d *jx.Decoder, key []byte) error {
		switch string(key) {
		case "schema":
			return d.Skip()
		case "payload":
			if e.wrapped {
				return errNotJSON
			}
			e.wrapped = true
			return m.decodeEnvelope(d)
		case "ts_ms":
			e.timed = true
			return d.Skip()
		}
		e.other = true
		switch string(key) {
		case "before":
			return m.decodeRow(d, &e.before)
		case "after":
			return m.decodeRow(d, &e.after)
		case "source":
			return e.decodeSource(d)
		case "op":
			op, err := d.StrBytes()
			e.op = '?'
			if len(op) == 1 && op[0] != 0 {
				e.op = op[0]
			}
			return err
		}
		return d.Skip()
	})
}

func (m *masker) decodeRow(d *jx.Decoder, r *row) error {
	clear(r.values)
	if r.present = d.Next() != jx.Null; !r.present {
		return d.Null()
	}
	return d.ObjBytes(func(d *jx.Decoder, name []byte) (err error) {
		i := m.fields.Index(name)
		if i < 0 && m.discover != nil {
			i = m.discover(string(name))
		}
		if i < 0 {
			return d.Skip()
		}
		r.values[i], err = d.Raw()
		return err
	})
}

// decodeOldKey reads the header that names the key which a row had before. The
// event that carries it is an insert, so its before is free to hold the result.
func (m *masker) decodeOldKey(header []byte) *row {
	before := &m.event.before
	m.decoder.ResetBytes(header)
	if m.decodeRow(&m.decoder, before) != nil {
		before.present = false
	}
	return before
}

func (e *event) decodeSource(d *jx.Decoder) error {
	if d.Next() == jx.Null {
		return d.Null()
	}
	var lsn, file, pos, millis, micros int64
	err := d.ObjBytes(func(d *jx.Decoder, key []byte) error {
		switch string(key) {
		case "lsn":
			return decodeInteger(d, &lsn)
		case "file":
			name, err := d.Raw()
			file = schema.BinlogPosition(bytes.Trim(name, `"`), 0)
			return err
		case "pos":
			return decodeInteger(d, &pos)
		case "ts_ms":
			return decodeInteger(d, &millis)
		case "ts_us":
			return decodeInteger(d, &micros)
		}
		return d.Skip()
	})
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

func decodeInteger(d *jx.Decoder, into *int64) error {
	raw, err := d.Raw()
	if err != nil || record.Null(raw) {
		return err
	}
	if *into, err = strconv.ParseInt(string(raw), 10, 64); err != nil {
		return errBadSource
	}
	return nil
}
