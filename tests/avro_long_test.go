//go:build long

package tests

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
)

func TestNativeSinkCarriesEveryTypeExactlyInAvro(t *testing.T) {
	t.Parallel()
	requireExactTypes(t, (*rig).useAvro)
}

func TestALostRegistryStopsNoErasureAndIsFilledAgain(t *testing.T) {
	t.Parallel()
	r := newShop(t)
	registry := r.useRegistry()
	r.env["LETHE_FORMAT"] = "avro"
	r.provision()
	ann := r.plant(annID)
	r.requireOnDisk(ann)
	registry.Reset()
	r.awaitProblem("the schema registry has lost the schemas")
	r.restartWorker()
	r.forget(ann.key)
	r.requireGone(ann)

	// Someone else now has the first id, so each of Lethe's schemas gets the id of another.
	_, _, err := registry.RegisterSchema("other", sr.Schema{Schema: `"string"`})
	require.NoError(t, err)
	r.provision()
	r.requireWell(shopWithout(annID))
	require.Len(t, r.keysOf("customers"), 20)
	key, _ := registry.GetSchema(r.cleanTopic("customers")+"-key", 1)
	for written := range r.keysOf("customers") {
		require.True(t, bytes.HasPrefix([]byte(written), []byte{0, 0, 0, 0, byte(key.ID)}), "%x", written)
	}
}
