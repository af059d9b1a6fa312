// Package kafka is Lethe's access to a Kafka cluster: topics, offsets, scans,
// and the client options that every consumer and producer shares.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/progress"
)

// MaxRecordBytes is the largest record on any of Lethe's topics. An update
// carries its row twice.
const MaxRecordBytes = 64 << 20

// Cluster is a connection to Kafka. It dials when first used.
type Cluster struct {
	options []kgo.Opt
	client  *kgo.Client
	admin   *kadm.Client
}

// Open returns the cluster that the brokers belong to.
func Open(brokers []string) (*Cluster, error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(brokers...),
		kgo.ClientID("lethe"),
		kgo.DialTimeout(5 * time.Second),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()),
		kgo.ProducerBatchMaxBytes(MaxRecordBytes),
		kgo.ProducerLinger(5 * time.Millisecond),
		kgo.FetchMaxBytes(8 << 20),
		// A newly assigned partition waits for the fetch in flight.
		kgo.FetchMaxWait(500 * time.Millisecond),
		// A transaction's marker takes an offset too. A reader must see it to
		// know that it has reached the end.
		kgo.KeepControlRecords(),
	}
	client, err := kgo.NewClient(slices.Concat(options, []kgo.Opt{kgo.RecordDeliveryTimeout(time.Minute)})...)
	if err != nil {
		return nil, fault.New("write it as host:port,host:port", "LETHE_KAFKA_BROKERS: %v", err)
	}
	return &Cluster{options: options, client: client, admin: kadm.NewClient(client)}, nil
}

// Close ends the connection.
func (c *Cluster) Close() { c.client.Close() }

// Ping checks that a broker answers.
func (c *Cluster) Ping(ctx context.Context) error { return wrap("reach Kafka", c.client.Ping(ctx)) }

func wrap(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", operation, err)
}

// Topic is a topic to create.
type Topic struct {
	Name       string
	Partitions int
	Config     map[string]string
}

// RawTopic describes a topic of Debezium's. Old or replayed timestamps would
// delay the rolling and expiry of its segments, so the broker stamps its own.
func RawTopic(name string, partitions int) Topic {
	return Topic{name, partitions, map[string]string{
		"cleanup.policy":         "delete",
		"message.timestamp.type": "LogAppendTime",
		"max.message.bytes":      strconv.Itoa(MaxRecordBytes),
	}}
}

// CleanTopic describes a topic that keeps the last record of each row.
func CleanTopic(name string, partitions int) Topic {
	topic := RawTopic(name, partitions)
	topic.Config["cleanup.policy"] = "compact"
	return topic
}

// CreateTopics creates the topics that do not exist, with the brokers' default
// replication, and returns how many those were.
func (c *Cluster) CreateTopics(ctx context.Context, topics []Topic) (created int, err error) {
	var names []string
	for _, t := range topics {
		names = append(names, t.Name)
		config := map[string]*string{}
		for key, value := range t.Config {
			config[key] = &value
		}
		response, err := c.admin.CreateTopic(ctx, int32(t.Partitions), -1, config, t.Name)
		switch refusal, refused := errors.AsType[*kerr.Error](err); {
		case err == nil:
			created++
		case errors.Is(err, kerr.TopicAlreadyExists):
		case refused && !refusal.Retriable:
			return created, fault.New("mend that in Kafka, then provision again", "create topic %s: %s %s", t.Name, refusal.Message, response.ErrMessage)
		default:
			return created, wrap("create topic "+t.Name, err)
		}
	}
	return created, progress.Until(ctx, func() (bool, error) {
		ends, err := c.EndOffsets(ctx, names...)
		if kerr.IsRetriable(err) {
			return false, nil // A new partition has no leader yet.
		}
		return len(ends) == len(names), err
	})
}

// DeleteTopics deletes those of the topics that exist.
func (c *Cluster) DeleteTopics(ctx context.Context, topics ...string) error {
	responses, err := c.admin.DeleteTopics(ctx, topics...)
	if err != nil {
		return wrap("delete topics", err)
	}
	for _, r := range responses.Sorted() {
		if r.Err != nil && !errors.Is(r.Err, kerr.UnknownTopicOrPartition) {
			return wrap("delete topic "+r.Topic, r.Err)
		}
	}
	c.client.PurgeTopicsFromClient(topics...)
	return nil
}

// DeleteGroups deletes those of the consumer groups that exist. It waits for
// the members that died without leaving to time out.
func (c *Cluster) DeleteGroups(ctx context.Context, groups ...string) error {
	return progress.Until(ctx, func() (bool, error) {
		responses, err := c.admin.DeleteGroups(ctx, groups...)
		if err != nil {
			return false, wrap("delete consumer groups", err)
		}
		for _, r := range responses.Sorted() {
			if errors.Is(r.Err, kerr.NonEmptyGroup) {
				progress.Note(ctx, "waiting for the members of %s to leave", r.Group)
				return false, nil
			}
			if r.Err != nil && !errors.Is(r.Err, kerr.GroupIDNotFound) {
				return false, wrap("delete consumer group "+r.Group, r.Err)
			}
		}
		return true, nil
	})
}

// Produce writes records, each to the partition that it names, and sets their offsets.
func (c *Cluster) Produce(ctx context.Context, records ...*kgo.Record) error {
	return wrap("write to Kafka", c.client.ProduceSync(ctx, records...).FirstErr())
}

// Partitioner places keys as Kafka's Java producer does. It serves one goroutine.
type Partitioner struct {
	hasher     kgo.TopicPartitioner
	partitions int
	probe      kgo.Record
}

// NewPartitioner returns the partitioner of a topic with so many partitions.
func NewPartitioner(partitions int) *Partitioner {
	return &Partitioner{hasher: kgo.StickyKeyPartitioner(nil).ForTopic(""), partitions: partitions}
}

// Partition returns the partition of key, which must not be nil.
func (p *Partitioner) Partition(key []byte) int32 {
	p.probe.Key = key
	return int32(p.hasher.Partition(&p.probe, p.partitions))
}
