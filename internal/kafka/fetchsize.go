package kafka

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// fetchMemory is about what one broker's fetch may take up once it is decoded.
	fetchMemory = 16 << 20
	// recordMemory is what the client holds for a record besides its bytes.
	recordMemory = 240
	// leastInflation is assumed of any records, since the next may be another table's.
	leastInflation = 16
)

// boundedFetches returns the options of one client whose fetches shrink to stay near fetchMemory. Kafka
// limits a fetch by its compressed size, and that grows 2 times for hashes and 40 for narrow rows.
func boundedFetches() []kgo.Opt {
	total, each := fetchLimits(leastInflation)
	return []kgo.Opt{kgo.FetchMaxBytes(total), kgo.FetchMaxPartitionBytes(each), kgo.WithHooks(&fetchSizer{})}
}

// fetchLimits leaves room for several partitions, which different cores can then work on.
func fetchLimits(inflation int) (total, perPartition int32) {
	total = int32(fetchMemory / inflation)
	return total, total / 3
}

type fetchSizer struct {
	client *kgo.Client
	mu     sync.Mutex
	// These count bytes since the limits were last set.
	fetched, decoded int
}

func (s *fetchSizer) OnNewClient(client *kgo.Client) { s.client = client }

func (s *fetchSizer) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fetched += batch.CompressedBytes
	if s.decoded += batch.UncompressedBytes + batch.NumRecords*recordMemory; s.decoded >= fetchMemory/2 {
		s.client.UpdateFetchMaxBytes(fetchLimits(max(leastInflation, s.decoded/max(1, s.fetched))))
		s.fetched, s.decoded = 0, 0
	}
}
