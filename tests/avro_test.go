package tests

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/lethe-cdc/lethe/internal/receipt"
)

// registries serves a registry for each rig, for as long as the tests run. Each
// has a path of its own, since ClickHouse remembers schemas by a registry's URL.
var registries = sync.OnceValues(func() (*http.ServeMux, string) {
	mux := http.NewServeMux()
	return mux, httptest.NewServer(mux).URL
})

// useRegistry gives the rig franz-go's test registry.
func (r *rig) useRegistry(options ...srfake.Option) *srfake.Registry {
	mux, address := registries()
	registry := srfake.NewRegistry(options...)
	mux.Handle("/"+r.name+"/", http.StripPrefix("/"+r.name, registry.Handler()))
	r.env["LETHE_SCHEMA_REGISTRY_URL"] = address + "/" + r.name
	return registry
}

func (r *rig) useAvro() {
	r.useRegistry()
	r.env["LETHE_FORMAT"] = "avro"
}

// avroNumbersIn returns the digits of those values that are numbers, and are in data as Avro writes them.
func (r *rig) avroNumbersIn(data []byte, values []string) (digits []byte) {
	for _, value := range values {
		n, err := strconv.ParseInt(value, 10, 64)
		if err == nil && r.env["LETHE_FORMAT"] == "avro" && bytes.Contains(data, binary.AppendVarint(nil, n)) {
			digits = append(digits, " "+value+" "...)
		}
	}
	return digits
}

// firstBytes returns the bytes that the keys and values of the clean topics' rows begin with.
func (r *rig) firstBytes() string {
	var first []byte
	for _, record := range r.records(r.topics(".analytics.")...) {
		if record.Value != nil {
			first = append(first, record.Key[0], record.Value[0])
		}
	}
	slices.Sort(first)
	return string(slices.Compact(first))
}

// Only ClickHouse's own reader of Avro stands between the topics and the tables here.
func TestKafkaEngineReadsAvroAndForgets(t *testing.T) {
	t.Parallel()
	r := newShop(t)
	r.useKafkaEngine()
	r.useAvro()
	r.provision()
	require.NoError(t, r.matches(shopWithout()))
	require.Equal(t, "Kafka\nMaterializedView", r.intakes())
	r.holdMerges()
	ann := r.plant(annID)
	r.requireOnDisk(ann)
	require.Equal(t, "\x00", r.firstBytes())

	done := r.forget(ann.key)
	r.requireGone(ann)
	require.Equal(t, "customers 2/2/0, orders 3/3/0, items 6/6/0", counts(done, receipt.CleanTopics))
	require.NotRegexp(t, `_lethe_|\.sink`, fmt.Sprint(done.OutOfReach))
	r.sql(`UPDATE orders SET label = 'after' WHERE id < 100`)
	r.requireWell(shopWithout(annID))
	require.NotContains(t, r.workerLog(), "takes it past", "the worker must not have stood in for the engine")
}
