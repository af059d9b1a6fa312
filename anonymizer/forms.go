package anonymizer

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/lethe-cdc/lethe/internal/record"
	"github.com/lethe-cdc/lethe/schema"
)

// respell is [masker.text] for a type with a Form. It borrows m.masked, which
// no rule has filled yet, and m.decoder, which has finished with the event.
func (m *masker) respell(t schema.Type, text []byte, quoted bool) (_ []byte, ok bool) {
	if t.Form.Opaque() {
		var err error
		if m.masked, err = base64.StdEncoding.AppendDecode(m.masked[:0], text); err != nil || !quoted || !utf8.Valid(m.masked) {
			return nil, false
		}
		text = m.masked
	}
	dst := m.converted[:0]
	switch t.Form {
	case schema.Opaque:
		dst, ok = append(dst, text...), true
	case schema.Whole:
		whole, fraction, _ := bytes.Cut(text, []byte("."))
		return whole, quoted && len(bytes.Trim(fraction, "0")) == 0
	case schema.Zoned, schema.OpaqueZoned:
		dst, ok = appendInUTC(dst, text)
		ok = ok && quoted
	case schema.Bits:
		dst, ok = m.appendBits(dst, text, quoted, t.Precision)
	case schema.Flag, schema.Year:
		switch {
		case t.Form == schema.Flag && string(text) == "true":
			dst = append(dst, '1')
		case t.Form == schema.Flag && string(text) == "false", t.Form == schema.Year && string(text) == "1900":
			dst = append(dst, '0')
		default:
			dst = append(dst, text...)
		}
		ok = !quoted && fitsInteger(dst, 16)
	case schema.Compact:
		var err error
		m.decoder.ResetBytes(text)
		dst, err = m.appendCompact(dst)
		ok = quoted && err == nil && m.decoder.Next() == jx.Invalid
	case schema.Elapsed:
		dst, ok = appendElapsed(dst, text)
	case schema.Geometry:
		dst, ok = m.appendGeometry(dst, text)
	case schema.Pairs:
		dst, ok = m.appendPairs(dst, text)
	default:
		dst, ok = m.appendShape(dst, t.Form, text, quoted)
	}
	m.converted = dst
	return dst, ok
}

// appendBits appends so many binary digits. Debezium sends one bit as a
// boolean, and leaves out the high bytes that are zero.
func (m *masker) appendBits(dst, text []byte, quoted bool, count int) ([]byte, bool) {
	var err error
	switch digits, spelled := bytes.CutPrefix(text, []byte("#")); {
	case spelled:
		return append(dst, digits...), len(digits) == count
	case quoted:
		m.masked, err = base64.StdEncoding.AppendDecode(m.masked[:0], text)
	case string(text) == "true":
		return append(dst, '1'), count == 1
	default:
		return append(dst, '0'), count == 1 && string(text) == "false"
	}
	packed := bytes.TrimRight(m.masked, "\x00")
	for i := count - 1; i >= 0; i-- {
		digit := byte('0')
		if i/8 < len(packed) {
			digit += packed[i/8] >> (i % 8) & 1
		}
		dst = append(dst, digit)
	}
	return dst, err == nil && (len(packed) <= count/8 || len(packed) == count/8+1 && packed[count/8]>>(count%8) == 0)
}

// appendPairs appends a JSON object of strings and nulls, with its keys in order.
func (m *masker) appendPairs(dst, text []byte) ([]byte, bool) {
	// A pair's key and value lie in m.masked, one after the other.
	type pair struct {
		key, value, end int
		null            bool
	}
	pairs := make([]pair, 0, 64)
	m.masked = m.masked[:0]
	m.decoder.ResetBytes(text)
	err := m.decoder.ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		p := pair{key: len(m.masked), value: len(m.masked) + len(key), null: d.Next() == jx.Null}
		if m.masked = append(m.masked, key...); p.null {
			err = d.Null()
		} else {
			m.masked, err = d.StrAppend(m.masked)
		}
		p.end = len(m.masked)
		pairs = append(pairs, p)
		return err
	})
	if err != nil {
		return dst, false
	}
	slices.SortFunc(pairs, func(a, b pair) int { return bytes.Compare(m.masked[a.key:a.value], m.masked[b.key:b.value]) })
	dst = append(dst, '{')
	for i, p := range pairs {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst = append(record.AppendString(dst, m.masked[p.key:p.value]), ':'); p.null {
			dst = append(dst, jsonNull...)
		} else {
			dst = record.AppendString(dst, m.masked[p.value:p.end])
		}
	}
	return append(dst, '}'), true
}

// appendInUTC appends the text of a range of instants as Postgres prints it in
// UTC. Its finite bounds, and nothing else, are in quotes.
func appendInUTC(dst, text []byte) (_ []byte, ok bool) {
	for {
		before, rest, found := bytes.Cut(text, []byte(`"`))
		if dst = append(dst, before...); !found {
			return dst, true
		}
		var bound []byte
		if bound, text, found = bytes.Cut(rest, []byte(`"`)); !found {
			return dst, false
		}
		if dst, ok = appendBound(append(dst, '"'), bound); !ok {
			return dst, false
		}
		dst = append(dst, '"')
	}
}

// appendBound takes an instant such as "0044-03-15 05:53:28.5+05:53:28 BC".
func appendBound(dst, text []byte) ([]byte, bool) {
	text, bc := bytes.CutSuffix(text, []byte(" BC"))
	day, clock, _ := bytes.Cut(text, []byte(" "))
	sign := bytes.IndexAny(clock, "+-")
	if sign < 0 {
		return dst, false
	}
	whole, fraction, fractional := bytes.Cut(clock[:sign], []byte("."))
	date, dateOK := threeNumbers(day, "-")
	hms, clockOK := threeNumbers(whole, ":")
	zone, zoneOK := threeNumbers(clock[sign+1:], ":")
	offset := zone[0]*3600 + zone[1]*60 + zone[2]
	if clock[sign] == '-' {
		offset = -offset
	}
	if bc {
		date[0] = 1 - date[0]
	}
	t := time.Date(date[0], time.Month(date[1]), date[2], hms[0], hms[1], hms[2]-offset, 0, time.UTC)
	year := t.Year()
	if bc = year < 1; bc {
		year = 1 - year
	}
	for limit := 1000; limit > year; limit /= 10 {
		dst = append(dst, '0')
	}
	dst = t.AppendFormat(strconv.AppendInt(dst, int64(year), 10), "-01-02 15:04:05")
	if fractional {
		dst = append(append(dst, '.'), fraction...)
	}
	if dst = append(dst, "+00"...); bc {
		dst = append(dst, " BC"...)
	}
	return dst, dateOK && clockOK && zoneOK
}

// threeNumbers reads one to three numbers. Those that text lacks are zero.
func threeNumbers(text []byte, separator string) (numbers [3]int, ok bool) {
	for i := range numbers {
		digits, rest, more := bytes.Cut(text, []byte(separator))
		n, err := strconv.Atoi(string(digits))
		if numbers[i], text = n, rest; err != nil || !more {
			return numbers, err == nil
		}
	}
	return numbers, false
}
