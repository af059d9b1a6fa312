package sink

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/gaps"
	"github.com/lethe-cdc/lethe/internal/kafka"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/metrics"
	"github.com/lethe-cdc/lethe/internal/progress"
	"github.com/lethe-cdc/lethe/schema"
)

// laneRecords is how many records it takes to make another insert, and so another part, worth its while.
const laneRecords = 10_000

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
	return (&session{native: n, opened: opened}).consume(ctx, nil)
}

// session is the consumer's state under one plan.
type session struct {
	native
	opened ledger.State
	client *kgo.Client
	// lanes grows when a backlog can keep more busy.
	lanes []*lane
}

// consume returns nil when the session is out of date, or has committed the offsets in until, if there are any.
func (s *session) consume(ctx context.Context, until kafka.Offsets) (err error) {
	s.client, err = kgo.NewClient(s.Kafka.GroupOptions(s.Config.Name.SinkGroup(), s.plan.CleanTopics(), s.Config.SessionTimeout, kgo.BlockRebalanceOnPoll())...)
	if err != nil {
		return fmt.Errorf("join the sink's group: %w", err)
	}
	defer s.client.CloseAllowingRebalance()
	// Every insert makes a part that ClickHouse must merge, so a trickle is left to gather.
	return kafka.Consume(ctx, s.client, s.Config.FlushInterval, func(ctx context.Context, fetches kgo.Fetches) (bool, error) {
		more, err := s.insert(ctx, fetches)
		more = more && (until == nil || until.TotalBeyond(kafka.CommittedBy(s.client)) > 0)
		s.client.AllowRebalance()
		return more, err
	})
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
	shares := kafka.Shares(fetches, laneRecords)
	for len(s.lanes) < len(shares) {
		l, err := s.newLane(ctx)
		if err != nil {
			return false, err
		}
		s.lanes = append(s.lanes, l)
	}
	// One lane decodes while another waits for ClickHouse, and the client fetches the next batch.
	var running errgroup.Group
	for i, share := range shares {
		running.Go(func() error { return s.lanes[i].insert(ctx, share, state.Epoch) })
	}
	if err := running.Wait(); err != nil {
		return false, err
	}
	if err := s.client.CommitUncommittedOffsets(ctx); err != nil {
		return false, fmt.Errorf("commit the sink's offsets: %w", err)
	}
	var counts progress.Counts
	for _, l := range s.lanes[:len(shares)] {
		counts.Add(l.counts)
	}
	progress.Consumed(ctx, kafka.CommittedBy(s.client), counts)
	metrics.Count(metrics.Sink, counts)
	return true, nil
}
