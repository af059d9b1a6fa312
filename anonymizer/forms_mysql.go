package anonymizer

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"math/big"
	"strconv"

	"github.com/go-faster/jx"

	"github.com/lethe-cdc/lethe/internal/record"
)

// appendElapsed appends a duration as [-]HH:MM:SS.ffffff, with as many digits of hours as it takes.
func appendElapsed(dst, raw []byte) ([]byte, bool) {
	micros, err := strconv.ParseInt(string(raw), 10, 60)
	if micros < 0 {
		dst, micros = append(dst, '-'), -micros
	}
	const hundredHours = 100 * 3600 * 1_000_000
	if micros >= hundredHours {
		dst = strconv.AppendInt(dst, micros/hundredHours, 10)
	}
	return record.AppendClock(dst, micros%hundredHours), err == nil
}

// appendGeometry appends, in base64, the bytes that MySQL stores: the SRID, then the WKB.
func (m *masker) appendGeometry(dst, raw []byte) ([]byte, bool) {
	m.masked = append(m.masked[:0], 0, 0, 0, 0)
	m.decoder.ResetBytes(raw)
	err := m.decoder.ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		switch {
		case string(key) == "wkb":
			m.masked, err = d.Base64Append(m.masked)
		case string(key) == "srid" && d.Next() != jx.Null:
			var srid int64
			srid, err = d.Int64()
			binary.LittleEndian.PutUint32(m.masked, uint32(srid))
		default:
			err = d.Skip()
		}
		return err
	})
	return base64.StdEncoding.AppendEncode(dst, m.masked), err == nil && len(m.masked) > 4
}

// appendCompact appends the JSON value that m.decoder is at, with no white space and one spelling of each string and number.
func (m *masker) appendCompact(dst []byte) (_ []byte, err error) {
	d := &m.decoder
	start := len(dst) + 1
	separate := func() {
		if len(dst) > start {
			dst = append(dst, ',')
		}
	}
	switch d.Next() {
	case jx.Object:
		dst = append(dst, '{')
		err = d.ObjBytes(func(_ *jx.Decoder, key []byte) (err error) {
			separate()
			dst, err = m.appendCompact(append(record.AppendString(dst, key), ':'))
			return err
		})
		return append(dst, '}'), err
	case jx.Array:
		dst = append(dst, '[')
		err = d.Arr(func(*jx.Decoder) (err error) {
			separate()
			dst, err = m.appendCompact(dst)
			return err
		})
		return append(dst, ']'), err
	case jx.String:
		m.masked, err = d.StrAppend(m.masked[:0])
		return record.AppendString(dst, m.masked), err
	case jx.Number:
		number, err := d.Num()
		return appendNumber(dst, number), err
	}
	raw, err := d.Raw()
	return append(dst, bytes.TrimSpace(raw)...), err
}

// appendNumber appends a JSON number. MySQL prints a double in its fewest digits, and
// Debezium may print all of them. Any other number has one spelling already.
func appendNumber(dst, number []byte) []byte {
	const doubleDigits, integerDigits = 17, 20
	f, err := strconv.ParseFloat(string(number), 64)
	if err != nil || len(number) <= integerDigits && !bytes.ContainsAny(number, ".eE") {
		return append(dst, number...)
	}
	mantissa := number
	if i := bytes.IndexAny(number, "eE"); i >= 0 {
		mantissa = number[:i]
	}
	if digits := bytes.Trim(mantissa, "-0."); len(digits)-bytes.Count(digits, []byte(".")) > doubleDigits {
		if exact, ok := new(big.Rat).SetString(string(number)); !ok || exact.Cmp(new(big.Rat).SetFloat64(f)) != 0 {
			return append(dst, number...)
		}
	}
	switch size := math.Abs(f); {
	case f == math.Trunc(f) && size < 1e20:
		return strconv.AppendFloat(dst, f, 'f', 0, 64)
	case 1e-6 <= size && size < 1e20:
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	}
	return strconv.AppendFloat(dst, f, 'e', -1, 64)
}
