package proc

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseStat(t *testing.T) {
	stat := func(name, state, threads string) string {
		return "42 (" + name + ") " + state + " 7 42 42 0 -1 4194304 90 0 0 0 1 2 0 0 20 0 " + threads + " 0 123456 8192 100\n"
	}
	for name, tt := range map[string]struct {
		stat  string
		ended bool
	}{
		"running":                   {stat("java", "S", "31"), false},
		"name that looks like data": {stat("a) Z 9 (b", "S", "1"), false},
		"zombie":                    {stat("java", "Z", "1"), true},
		"threads still exiting":     {stat("java", "Z", "12"), false},
	} {
		t.Run(name, func(t *testing.T) {
			e, err := parseStat(42, tt.stat)
			require.NoError(t, err)
			assert.Equal(t, entry{Process{42, bootID() + "/123456"}, 7, tt.ended}, e)
		})
	}
	_, err := parseStat(42, "42 (java) S 7")
	assert.ErrorContains(t, err, "too few fields")
}
