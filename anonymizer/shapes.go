package anonymizer

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/go-faster/jx"

	"github.com/lethe-cdc/lethe/schema"
)

// shape is what Debezium's object for a geometric value holds.
type shape struct {
	// points holds an x and a y for each point, as little-endian floats.
	points  []byte
	numbers [3]float64
	closed  bool
}

const pointBytes = 16

// appendShape appends a geometric value as Postgres prints it, given Debezium's
// object or, if quoted, Postgres's own text.
func (m *masker) appendShape(dst []byte, form schema.Form, text []byte, quoted bool) ([]byte, bool) {
	if quoted {
		return appendShapeText(dst, text)
	}
	var s shape
	m.decoder.ResetBytes(text)
	if m.decodeShape(&m.decoder, &s) != nil {
		return dst, false
	}
	switch count := len(s.points) / pointBytes; {
	case form == schema.Line:
		separator := byte('{')
		for _, n := range s.numbers {
			dst, separator = appendCoordinate(append(dst, separator), n), ','
		}
		return append(dst, '}'), count == 0
	case form == schema.Point && count == 1:
		return appendPoints(dst, s.points), true
	case form == schema.Circle && count == 1:
		dst = append(appendPoints(append(dst, '<'), s.points), ',')
		return append(appendCoordinate(dst, s.numbers[0]), '>'), true
	case form == schema.Box && count == 5:
		// It comes as a ring, in which the first and third corners are opposite.
		dst = append(appendPoints(dst, s.points[:pointBytes]), ',')
		return appendPoints(dst, s.points[2*pointBytes:3*pointBytes]), true
	case form == schema.Path && count > 0 && s.closed:
		return append(appendPoints(append(dst, '('), s.points), ')'), true
	case form == schema.Path && count > 0, form == schema.Segment && count == 2:
		return append(appendPoints(append(dst, '['), s.points), ']'), true
	}
	return dst, false
}

func (m *masker) decodeShape(d *jx.Decoder, s *shape) error {
	return d.ObjBytes(func(d *jx.Decoder, key []byte) error {
		if string(key) == "center" || string(key) == "extensions" {
			return m.decodeShape(d, s)
		}
		raw, err := d.Raw()
		if err != nil {
			return err
		}
		raw = bytes.Trim(raw, `" `)
		switch string(key) {
		case "wkb":
			m.masked, err = base64.StdEncoding.AppendDecode(m.masked[:0], raw)
			// The header of a point, a line string or one ring is shorter than a point.
			if s.points = m.masked[len(m.masked)%pointBytes:]; !bytes.HasPrefix(m.masked, []byte{1}) {
				return errNotJSON
			}
		case "closed":
			s.closed = string(raw) == "true"
		case "a", "radius":
			s.numbers[0], err = strconv.ParseFloat(string(raw), 64)
		case "b":
			s.numbers[1], err = strconv.ParseFloat(string(raw), 64)
		case "c":
			s.numbers[2], err = strconv.ParseFloat(string(raw), 64)
		}
		return err
	})
}

func appendPoints(dst, points []byte) []byte {
	for i := 0; i < len(points); i += pointBytes {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendCoordinate(append(dst, '('), math.Float64frombits(binary.LittleEndian.Uint64(points[i:])))
		dst = appendCoordinate(append(dst, ','), math.Float64frombits(binary.LittleEndian.Uint64(points[i+8:])))
		dst = append(dst, ')')
	}
	return dst
}

// appendShapeText spells each number anew, since Postgres and Go choose other
// digits for a few floats.
func appendShapeText(dst, text []byte) ([]byte, bool) {
	for len(text) > 0 {
		end := bytes.IndexAny(text, "()[]{}<>,")
		if end < 0 {
			return dst, false
		}
		if end > 0 {
			n, err := strconv.ParseFloat(string(text[:end]), 64)
			if err != nil {
				return dst, false
			}
			dst = appendCoordinate(dst, n)
		}
		dst, text = append(dst, text[end]), text[end+1:]
	}
	return dst, true
}

// appendCoordinate uses an exponent where Postgres does.
func appendCoordinate(dst []byte, n float64) []byte {
	switch size := math.Abs(n); {
	case math.IsInf(n, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(n, -1):
		return append(dst, "-Infinity"...)
	case size != 0 && (size < 1e-4 || size >= 1e15):
		return strconv.AppendFloat(dst, n, 'e', -1, 64)
	}
	return strconv.AppendFloat(dst, n, 'f', -1, 64)
}
