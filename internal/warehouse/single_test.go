package warehouse

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe-cdc/lethe/internal/fault"
)

func TestEverySignOfAnotherServerIsRefused(t *testing.T) {
	require.NoError(t, refuse("brew", nil))
	for sign, want := range map[spread]string{
		{"cloud", "cloud_mode", "1"}:                        "this is ClickHouse Cloud",
		{"database", "brew", "Replicated"}:                  "database brew has the engine Replicated",
		{"table", "orders", "ReplicatedReplacingMergeTree"}: "table brew.orders has the engine ReplicatedReplacingMergeTree",
		{"cluster", "main", "3"}:                            "set LETHE_CLICKHOUSE_SINGLE_NODE=true",
	} {
		err := refuse("brew", []spread{sign})
		require.ErrorContains(t, err, want)
		require.True(t, fault.Permanent(err))
	}
}
