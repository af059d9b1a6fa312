package names

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Teardown removes whatever a pipeline recognises as its own.
func TestNoPipelineClaimsAnothersConnectorOrSlot(t *testing.T) {
	pipelines := []Pipeline{"a", "a_1", "a-1", "a1", "a_b", "a-b", "a_1_2"}
	for _, p := range pipelines {
		require.True(t, p.Valid(), p)
		for _, other := range pipelines {
			epoch, ours := p.SlotEpoch(other.Slot(2))
			require.Equal(t, p == other, ours && epoch == 2, "%s, %s", p, other)
			require.Equal(t, p == other, ours, "%s, %s", p, other)
			_, ours = p.ConnectorEpoch(other.Connector(2))
			require.Equal(t, p == other, ours, "%s, %s", p, other)
		}
	}
	for _, p := range []Pipeline{"", "A", "1a", "a__b", "a-", "a.b", "a b"} {
		require.False(t, p.Valid(), p)
	}
}
