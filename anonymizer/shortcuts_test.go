package anonymizer

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/lethe-cdc/lethe/schema"
)

var valueSeeds = []string{
	`"Ann Lee"`, `""`, `"a\"b \u0042"`, `"ann@example.com"`, `"__debezium_unavailable_value"`, `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`, `"192.0.2.1"`,
	`-32768`, `2147483647`, `9223372036854775807`, `253402300799999999`, `1.5`, `"-123.45"`, `"NAN"`, `true`, `null`, `[1]`, `{"a":1}`,
	`"2024-02-28T23:59:59.123456Z"`, `"0001-01-01T00:00:00Z"`, `"2024-12-31T03:04:05.12+01:00"`, `"infinity"`,
}

// shortcutPairs returns maskers of each column that has a shortcut, each beside one that goes without.
func shortcutPairs(tb testing.TB) (pairs [][2]*masker) {
	add := func(rule string, of schema.Type) {
		with, without := columnMasker(tb, rule, of), columnMasker(tb, rule, of)
		require.NotNil(tb, with.columns[len(with.columns)-1].shortcut, rule)
		for i := range without.columns {
			without.columns[i].shortcut = nil
		}
		pairs = append(pairs, [2]*masker{with, without})
	}
	for _, kind := range []schema.Kind{schema.Text, schema.Int16, schema.Int32, schema.Int64, schema.Timestamp, schema.TimestampTZ} {
		add(schema.Passthrough, schema.Type{Kind: kind})
	}
	add(schema.Passthrough, schema.Type{Kind: schema.Decimal, Precision: 5, Scale: 2, Nullable: true})
	for _, rule := range []string{"hash", "hmac", "{hmac: email}", "{hmac: phone}", "truncate", "email", "ip", "{redact: 2}", "null"} {
		add(rule, schema.Type{Kind: schema.Text, Nullable: true})
	}
	return pairs
}

func requireSameWithoutShortcuts(t *testing.T, pairs [][2]*masker, value string) {
	for _, pair := range pairs {
		got, gotErr := maskText(pair[0], eventWith(value))
		want, wantErr := maskText(pair[1], eventWith(value))
		if got != want || !errors.Is(gotErr, wantErr) || gotErr == nil && pair[0].converts() != pair[1].converts() {
			t.Fatalf("%s as %+v gives %s, %v; want %s, %v", value, pair[0].columns[len(pair[0].columns)-1].Column, got, gotErr, want, wantErr)
		}
	}
}

func FuzzShortcuts(f *testing.F) {
	for _, seed := range valueSeeds {
		f.Add(seed)
	}
	pairs := shortcutPairs(f)
	f.Fuzz(func(t *testing.T, value string) { requireSameWithoutShortcuts(t, pairs, value) })
}

func TestShortcutsChangeNoResult(t *testing.T) {
	const alphabet = `0123569-+:.,TZz "\_Xa`
	random, pairs, tried := rand.New(rand.NewPCG(8, 1)), shortcutPairs(t), 0
	for range 30_000 {
		value := []byte(valueSeeds[random.IntN(len(valueSeeds))])
		for range random.IntN(3) {
			value[random.IntN(len(value))] = alphabet[random.IntN(len(alphabet))]
		}
		if json.Valid(value) && utf8.Valid(value) {
			requireSameWithoutShortcuts(t, pairs, string(value))
			tried++
		}
	}
	require.Greater(t, tried, 15_000)
}
