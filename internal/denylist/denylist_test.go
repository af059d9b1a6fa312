package denylist

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe-cdc/lethe/internal/keys"
)

func TestTheListHasWhatWasAddedAndNothingElse(t *testing.T) {
	h := NewHasher(keys.New(strings.Repeat("s", 32), "brew"))
	token := func(n int) Token { return h.Token("customers", "orders", strconv.Itoa(n)) }
	var list List
	require.False(t, list.Has(token(0)))
	for n := 0; n < 20_000; n += 2 {
		list.Add(token(n))
	}
	list.Remove(token(2))
	for n := range 20_000 {
		require.Equal(t, n%2 == 0 && n != 2, list.Has(token(n)), n)
	}
	require.NotEqual(t, token(0), NewHasher(keys.New(strings.Repeat("t", 32), "brew")).Token("customers", "orders", "0"))
}
