package anonymizer

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/lethe-cdc/lethe/internal/keys"
	"github.com/lethe-cdc/lethe/schema"
)

// A rule says what becomes of a column's values. NULL never reaches one.
type rule struct {
	// takes lists the kinds that the rule can mask. Nil means any.
	takes []schema.Kind
	// unique says that different values stay different, as a key's must.
	unique bool
	// keyed says that it needs the key of the person whose row it is.
	keyed bool
	// mask appends the masked form of text to dst. The result is always text.
	// It is nil for passthrough and drop, which compute nothing.
	mask func(dst, text []byte, with *secrets) []byte
}

// secrets is what a rule may need besides the value.
type secrets struct {
	salt []byte
	// key is that of the row's person, and place names the column.
	key   *keys.SubjectKey
	place []byte
}

// rules is the one place that a new rule is added to.
var rules = map[string]rule{
	schema.Passthrough: {unique: true},
	schema.Drop:        {},
	"hash": {
		takes: []schema.Kind{
			schema.Text, schema.Literal, schema.JSON, schema.UUID, schema.Date,
			schema.Int16, schema.Int32, schema.Int64, schema.Decimal, schema.Numeric,
		},
		unique: true,
		mask:   hash,
	},
	"truncate": {takes: []schema.Kind{schema.Text}, mask: truncate},
	schema.Encrypt: {keyed: true, mask: func(dst, text []byte, with *secrets) []byte {
		return with.key.Encrypt(dst, with.place, text)
	}},
}

func ruleNames() []string { return slices.Sorted(maps.Keys(rules)) }

func (r rule) accepts(kind schema.Kind) bool { return r.takes == nil || slices.Contains(r.takes, kind) }

// MaskText returns what a rule makes of a value's text, so that it can be looked
// for in ClickHouse. ok is false for a rule that leaves nothing to look for, and
// unique is false for one that gives other values the same result.
func MaskText(rule schema.Rule, salt, text string) (masked string, unique, ok bool) {
	r, known := rules[rule.Name]
	switch {
	case !known || r.keyed || rule.Name == schema.Drop:
		return "", false, false
	case r.mask == nil:
		return text, r.unique, true
	}
	return string(r.mask(nil, []byte(text), &secrets{salt: []byte(salt)})), r.unique, true
}

// hash gives the hex SHA-256 of the salt followed by the text. It borrows the
// space after dst to join the two.
func hash(dst, text []byte, with *secrets) []byte {
	joined := append(append(dst, with.salt...), text...)
	sum := sha256.Sum256(joined[len(dst):])
	return hex.AppendEncode(joined[:len(dst)], sum[:])
}

// truncate gives the first word, the first letter of the second, and a dot.
// A single word would survive whole, so it gives only its first letter.
func truncate(dst, text []byte, _ *secrets) []byte {
	first, rest := nextWord(text)
	if len(first) == 0 {
		return dst
	}
	abbreviated := first
	if second, _ := nextWord(rest); len(second) > 0 {
		dst = append(dst, first...)
		abbreviated = second
	}
	return append(append(dst, firstLetter(abbreviated)...), '.')
}

func nextWord(text []byte) (word, rest []byte) {
	text = bytes.TrimLeftFunc(text, unicode.IsSpace)
	if end := bytes.IndexFunc(text, unicode.IsSpace); end >= 0 {
		return text[:end], text[end:]
	}
	return text, nil
}

// firstLetter returns the first grapheme of a word, so that an accent stays
// with its letter.
func firstLetter(word []byte) []byte {
	if len(word) == 1 || word[0]|word[1] < utf8.RuneSelf {
		return word[:1]
	}
	letter, _, _, _ := uniseg.FirstGraphemeCluster(word, -1)
	return letter
}
