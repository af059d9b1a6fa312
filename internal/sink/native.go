package sink

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lethe-cdc/lethe/internal/clean"
	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/gaps"
	"github.com/lethe-cdc/lethe/internal/kafka"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/metrics"
	"github.com/lethe-cdc/lethe/internal/progress"
	"github.com/lethe-cdc/lethe/internal/warehouse"
	"github.com/lethe-cdc/lethe/schema"
)

const (
	batchRecords = 100_000
	// A batch this large means a backlog, so the next follows without a pause.
	backlogRecords = 2000
)

// native is Lethe's own consumer. No part of it is outside the worker.
type native struct {
	Servers
	plan *schema.Plan
}

func (native) Check(context.Context) (fault.List, error) { return nil, nil }
func (native) Definition() (Definition, error)           { return Definition{}, nil }
func (native) Failure(context.Context) error             { return nil }
func (native) Stop(context.Context) error                { return nil }

func (n native) Position(ctx context.Context) (kafka.Offsets, error) {
	return n.Kafka.Position(ctx, n.Config.Name.SinkGroup(), n.plan.CleanTopics()...)
}

func (n native) Run(ctx context.Context, opened ledger.State, _ int) error {
	s, err := n.newSession(ctx, opened)
	if err != nil {
		return err
	}
	return s.consume(ctx, nil)
}

// session is the consumer's state under one plan.
type session struct {
	native
	opened  ledger.State
	codec   *clean.Codec
	client  *kgo.Client
	byTopic map[string]*target
}

type target struct {
	table    *schema.Table
	block    *warehouse.Block
	required []int
}

func (n native) newSession(ctx context.Context, opened ledger.State) (s *session, err error) {
	s = &session{native: n, opened: opened, byTopic: map[string]*target{}}
	for i := range n.plan.Tables {
		table := &n.plan.Tables[i]
		s.byTopic[table.CleanTopic] = &target{table: table, block: warehouse.NewBlock(table.Fields()), required: warehouse.Required(table)}
	}
	s.codec, err = clean.Open(ctx, n.Ledger, n.Kafka, n.plan)
	return s, err
}

// consume returns nil when the session is out of date, or has committed the offsets in until, if there are any.
func (s *session) consume(ctx context.Context, until kafka.Offsets) (err error) {
	s.client, err = kgo.NewClient(s.Kafka.GroupOptions(s.Config.Name.SinkGroup(), s.plan.CleanTopics(), s.Config.SessionTimeout, kgo.BlockRebalanceOnPoll())...)
	if err != nil {
		return fmt.Errorf("join the sink's group: %w", err)
	}
	defer s.client.CloseAllowingRebalance()
	return kafka.Consume(ctx, s.client, batchRecords, func(batchCtx context.Context, fetches kgo.Fetches) (bool, error) {
		start := time.Now()
		more, err := s.insert(batchCtx, fetches)
		more = more && (until == nil || until.TotalBeyond(kafka.CommittedBy(s.client)) > 0)
		s.client.AllowRebalance()
		// Every insert makes a part that ClickHouse must merge, so a trickle is left to gather.
		if n := fetches.NumRecords(); 0 < n && n < backlogRecords {
			_ = progress.Sleep(ctx, s.Config.FlushInterval-time.Since(start)) // Consume sees ctx end.
		}
		return more, err
	})
}

// add puts a record that has a value into its table's block. It returns as much of the row as it could read.
func (s *session) add(r *kgo.Record) (row []byte, err error) {
	if row, err = s.codec.JSON(r); err != nil {
		return nil, err
	}
	t := s.byTopic[r.Topic]
	return row, t.block.Append(row, t.required)
}

func (s *session) insert(ctx context.Context, fetches kgo.Fetches) (more bool, err error) {
	// Read after the poll, the plan is at least as new as the records.
	state, err := s.Ledger.State(ctx)
	if err != nil || state.Outdates(s.opened) {
		return false, err
	}
	if err := (gaps.Finder{Ledger: s.Ledger, Kafka: s.Kafka, Plan: s.plan}).CheckPoll(ctx, s.client, fetches); err != nil {
		return false, err
	}
	var counts progress.Counts
	var unreadable []ledger.Quarantined
	for r := range fetches.RecordsAll() {
		if r.Value == nil || r.Attrs.IsControl() {
			continue
		}
		if row, err := s.add(r); err != nil {
			epoch, snapshot := originOf(row, state.Epoch)
			unreadable = append(unreadable, ledger.Quarantined{
				Table: s.byTopic[r.Topic].table.Name, Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Epoch: epoch, Snapshot: snapshot, Reason: err.Error(),
			})
		}
	}
	for _, t := range s.byTopic {
		if t.block.Rows() == 0 {
			continue
		}
		if err := s.Warehouse.Insert(ctx, t.table.Target, t.block); err != nil {
			return false, err
		}
		counts.Records += int64(t.block.Rows())
		t.block.Reset()
	}
	if err := s.Ledger.Quarantine(ctx, unreadable); err != nil {
		return false, err
	}
	if err := s.client.CommitUncommittedOffsets(ctx); err != nil {
		return false, fmt.Errorf("commit the sink's offsets: %w", err)
	}
	counts.Quarantined = int64(len(unreadable))
	progress.Consumed(ctx, kafka.CommittedBy(s.client), counts)
	metrics.Count(metrics.Sink, counts)
	return true, nil
}

// originOf returns a record's epoch, or fallback if it has none, and whether it is a
// snapshot's. A record from before a change of type does not fit the new table, and the change's snapshot clears its entry.
func originOf(value []byte, fallback int) (epoch int, snapshot bool) {
	var r struct {
		Version *uint64 `json:"_version"`
		Op      string  `json:"_op"`
	}
	if json.Unmarshal(value, &r) != nil || r.Version == nil {
		return fallback, false
	}
	return min(fallback, schema.EpochOf(*r.Version)), r.Op == "r"
}
