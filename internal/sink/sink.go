// Package sink copies the clean topics into ClickHouse.
//
// It commits an offset only after ClickHouse has acknowledged the insert. A
// crash in between repeats the insert, which versions make harmless. It never
// filters: whatever is in a clean topic must reach ClickHouse to be found there.
package sink

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lethe-cdc/lethe/internal/config"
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

// Loop is one replica of the sink.
type Loop struct {
	Config    *config.Config
	Ledger    *ledger.Ledger
	Kafka     *kafka.Cluster
	Warehouse *warehouse.Warehouse
}

// Run consumes until ctx ends or something fails. It finishes and commits the
// batch in hand before it returns ctx's error.
func (l Loop) Run(ctx context.Context) error {
	for {
		if err := l.runPlan(ctx); err != nil {
			return err
		}
	}
}

// session is the loop's state under one plan.
type session struct {
	Loop
	opened  ledger.State
	gaps    gaps.Finder
	client  *kgo.Client
	byTopic map[string]*target
}

type target struct {
	table    *schema.Table
	block    *warehouse.Block
	required []int
}

// runPlan returns nil when the session is out of date.
func (l Loop) runPlan(ctx context.Context) error {
	plan, state, err := l.Ledger.Current(ctx)
	if err != nil {
		return err
	}
	s := &session{Loop: l, opened: state, gaps: gaps.Finder{Ledger: l.Ledger, Kafka: l.Kafka, Plan: plan}, byTopic: map[string]*target{}}
	for i := range plan.Tables {
		table := &plan.Tables[i]
		t := &target{table: table, block: warehouse.NewBlock(table.Fields())}
		for j, f := range table.Fields() {
			if slices.Contains(table.Key, f.Name) || f.Name == schema.FieldVersion || f.Name == schema.FieldDeleted {
				t.required = append(t.required, j)
			}
		}
		s.byTopic[table.CleanTopic] = t
	}
	s.client, err = kgo.NewClient(l.Kafka.GroupOptions(l.Config.Name.SinkGroup(), plan.CleanTopics(), l.Config.SessionTimeout, kgo.BlockRebalanceOnPoll())...)
	if err != nil {
		return fmt.Errorf("join the sink's group: %w", err)
	}
	defer s.client.CloseAllowingRebalance()
	return kafka.Consume(ctx, s.client, batchRecords, func(batchCtx context.Context, fetches kgo.Fetches) (bool, error) {
		start := time.Now()
		more, err := s.insert(batchCtx, fetches)
		s.client.AllowRebalance()
		// Every insert makes a part that ClickHouse must merge, so a trickle is left to gather.
		if n := fetches.NumRecords(); 0 < n && n < backlogRecords {
			_ = progress.Sleep(ctx, l.Config.FlushInterval-time.Since(start)) // Consume sees ctx end.
		}
		return more, err
	})
}

func (s *session) insert(ctx context.Context, fetches kgo.Fetches) (more bool, err error) {
	// Read after the poll, the plan is at least as new as the records.
	state, err := s.Ledger.State(ctx)
	if err != nil || state.Outdates(s.opened) {
		return false, err
	}
	if err := s.gaps.CheckPoll(ctx, s.client, fetches); err != nil {
		return false, err
	}
	var counts progress.Counts
	var unreadable []ledger.Quarantined
	for r := range fetches.RecordsAll() {
		if r.Value == nil || r.Attrs.IsControl() {
			continue
		}
		t := s.byTopic[r.Topic]
		if err := t.block.Append(r.Value, t.required); err != nil {
			epoch, snapshot := originOf(r.Value, state.Epoch)
			unreadable = append(unreadable, ledger.Quarantined{
				Table: t.table.Name, Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Epoch: epoch, Snapshot: snapshot, Reason: err.Error(),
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
