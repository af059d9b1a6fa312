package kafka

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestSharesKeepEachPartitionWholeAndInOrder(t *testing.T) {
	fetch := func(partition int32, from, to int64) kgo.Fetch {
		p := kgo.FetchPartition{Partition: partition}
		for offset := from; offset < to; offset++ {
			p.Records = append(p.Records, &kgo.Record{Partition: partition, Offset: offset})
		}
		return kgo.Fetch{Topics: []kgo.FetchTopic{{Topic: "t", Partitions: []kgo.FetchPartition{p}}}}
	}
	fetches := kgo.Fetches{fetch(0, 0, 2), fetch(1, 0, 3), fetch(2, 0, 2), fetch(3, 0, 0), fetch(0, 2, 5)}
	require.Len(t, Shares(fetches, 100), 1)
	require.Empty(t, Shares(fetches[3:4], 1))

	shares := Shares(fetches, 5)
	require.Equal(t, []Share{
		{append(fetches[:1].Records(), fetches[4:].Records()...)},
		{fetches[1:2].Records(), fetches[2:3].Records()},
	}, shares)
}
