package anonymizer

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/lethe-cdc/lethe/internal/config"
	"github.com/lethe-cdc/lethe/internal/denylist"
	"github.com/lethe-cdc/lethe/internal/gaps"
	"github.com/lethe-cdc/lethe/internal/kafka"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/metrics"
	"github.com/lethe-cdc/lethe/internal/progress"
	"github.com/lethe-cdc/lethe/internal/source"
	"github.com/lethe-cdc/lethe/schema"
)

// laneEvents is how many events it takes to make another goroutine worth its while.
const laneEvents = 1000

// Loop is one replica of the anonymizer, as a worker runs it.
//
// It writes a batch's clean records and commits its raw offsets in one Kafka
// transaction. Compaction keeps a key's last record, not its highest version,
// so a replica that stalls and wakes must not write: the transaction fences it.
type Loop struct {
	Config  *config.Config
	Ledger  *ledger.Ledger
	Kafka   *kafka.Cluster
	Source  source.Source
	Replica int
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
	opened    ledger.State
	transact  *kgo.GroupTransactSession
	plan      *schema.Plan
	snapshots map[string]ledger.Snapshot
	list      denylist.List
	// lanes starts with one, and grows when a backlog can keep more busy.
	lanes []*lane
	// signature is that of the source's columns, when they were last looked at.
	signature string
	looked    time.Time
}

// runPlan returns nil when the session is out of date.
func (l Loop) runPlan(ctx context.Context) (err error) {
	s := &session{Loop: l}
	if s.plan, s.opened, err = l.Ledger.Current(ctx); err != nil {
		return err
	}
	if s.snapshots, err = l.Ledger.Snapshots(ctx); err != nil {
		return err
	}
	if err := s.widen(ctx, 1); err != nil {
		return err
	}
	name := l.Config.Name
	s.transact, err = l.Kafka.Transact(ctx, name.AnonymizerGroup(), name.TransactionalID(l.Replica), s.plan.RawTopics(), l.Config.SessionTimeout)
	if err != nil {
		return err
	}
	defer s.transact.Close()
	return kafka.Consume(ctx, s.transact.Client(), l.Config.FlushInterval/2, s.process)
}

// widen sees to it that there are so many lanes.
func (s *session) widen(ctx context.Context, lanes int) error {
	for len(s.lanes) < lanes {
		l, err := s.newLane(ctx)
		if err != nil {
			return err
		}
		s.lanes = append(s.lanes, l)
	}
	return nil
}

func (s *session) process(ctx context.Context, fetches kgo.Fetches) (more bool, err error) {
	// Read after the poll, the ledger is at least as new as the events.
	state, err := s.Ledger.State(ctx)
	if err != nil || state.Outdates(s.opened) {
		return false, err
	}
	var counts progress.Counts
	if shares := kafka.Shares(fetches, laneEvents); len(shares) > 0 {
		if err := s.prepare(ctx, state, fetches, len(shares)); err != nil {
			return false, err
		}
		committed, err := kafka.Transaction(ctx, s.transact, func(write func([]kgo.Record)) error { return s.mask(ctx, state, shares, write) })
		if err != nil {
			return false, err
		}
		for i := 0; committed && i < len(shares); i++ {
			counts.Add(s.lanes[i].counts)
		}
	}
	progress.Consumed(ctx, kafka.CommittedBy(s.transact.Client()), counts)
	metrics.Count(metrics.Anonymizer, counts)
	return true, nil
}

// prepare reads all that masking a poll's events on so many lanes depends on.
func (s *session) prepare(ctx context.Context, state ledger.State, fetches kgo.Fetches, lanes int) error {
	if err := (gaps.Finder{Ledger: s.Ledger, Kafka: s.Kafka, Plan: s.plan}).CheckPoll(ctx, s.transact.Client(), fetches); err != nil {
		return err
	}
	if err := s.checkSource(ctx, fetches); err != nil {
		return err
	}
	if err := s.widen(ctx, lanes); err != nil {
		return err
	}
	return s.Ledger.SyncList(ctx, &s.list, state)
}

// mask runs the lanes side by side, while the client writes what they have done and fetches the next batch.
func (s *session) mask(ctx context.Context, state ledger.State, shares []kafka.Share, write func([]kgo.Record)) error {
	var running errgroup.Group
	for i, share := range shares {
		running.Go(func() error {
			if err := s.lanes[i].mask(ctx, s.Ledger, share, write); err != nil {
				return err
			}
			return s.record(ctx, state, s.lanes[i])
		})
	}
	return running.Wait()
}

// record writes a lane's findings to the ledger. That precedes the commit,
// so that a crash repeats them rather than loses them.
func (s *session) record(ctx context.Context, state ledger.State, l *lane) error {
	for table, itself := range l.guard.moved {
		tables := s.plan.Family(table)
		// The event has brought the row itself back, unless an erasure that is
		// running found it before it moved, and removes it yet.
		if state.Holder.Run == "" && !itself {
			tables = tables[1:]
		}
		l.needs = append(l.needs, ledger.Need{Tables: tables, Reason: "a row went from a forgotten person to someone else", Automatic: true})
	}
	for _, need := range l.needs {
		if err := s.Ledger.MarkDue(ctx, need); err != nil {
			return err
		}
	}
	if err := s.Ledger.Deny(ctx, l.guard.entries); err != nil {
		return err
	}
	if _, err := s.Ledger.Submit(ctx, l.guard.requests); err != nil {
		return err
	}
	return s.Ledger.Quarantine(ctx, l.unreadable)
}
