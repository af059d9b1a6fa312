package record

import (
	"bytes"
	"errors"

	"github.com/go-faster/jx"
)

// ErrMalformed stands for every JSON error, whose own text may quote the input.
var ErrMalformed = errors.New("not a JSON object")

// Reader picks chosen fields out of clean records.
type Reader struct {
	fields  Fields
	values  [][]byte
	scanner Scanner
}

// NewReader returns a reader of the named fields.
func NewReader(names []string) *Reader {
	return &Reader{fields: NewFields(names...), values: make([][]byte, len(names))}
}

// Read returns the JSON of each field, or nil for one that is absent. The
// result is good until the next call.
func (r *Reader) Read(value []byte) ([][]byte, error) {
	clear(r.values)
	s := &r.scanner
	s.Reset(value)
	for i, more := s.First(&r.fields); more; i, more = s.Next(&r.fields) {
		if raw := s.Value(); i >= 0 {
			r.values[i] = raw
		}
	}
	if !s.Done() {
		return nil, ErrMalformed
	}
	return r.values, nil
}

// Null reports whether raw is absent or JSON's null.
func Null(raw []byte) bool { return len(raw) == 0 || raw[0] == 'n' }

// Text returns the text of a valid JSON scalar: a string's content, or any
// other value as it is written. It uses scratch only to undo escapes.
func Text(scratch *[]byte, raw []byte) []byte {
	if raw[0] != '"' {
		return raw
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	var d jx.Decoder
	d.ResetBytes(raw)
	*scratch, _ = d.StrAppend((*scratch)[:0]) // raw was validated when it was read
	return *scratch
}

// Elements visits the JSON of each element of raw, which is valid JSON. It
// reports false if raw is not an array, or as soon as visit does.
func Elements(raw []byte, visit func(element []byte) bool) bool {
	var d jx.Decoder
	d.ResetBytes(raw)
	return d.Arr(func(d *jx.Decoder) error {
		element, err := d.Raw()
		if err != nil || !visit(bytes.TrimSpace(element)) {
			return ErrMalformed
		}
		return nil
	}) == nil
}

// FitsDecimal reports whether text is a plain decimal that needs no rounding.
func FitsDecimal(text []byte, precision, scale int) bool {
	whole, fraction, _ := bytes.Cut(bytes.TrimPrefix(text, []byte("-")), []byte("."))
	return len(whole) > 0 && digits(whole) && digits(fraction) &&
		len(bytes.TrimLeft(whole, "0")) <= precision-scale && len(fraction) <= scale
}

func digits(text []byte) bool {
	for _, c := range text {
		if c < '0' || c > '9' {
			return false
		}
	}
	return true
}
