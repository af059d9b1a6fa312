package anonymizer

import (
	"context"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lethe-cdc/lethe/internal/clean"
	"github.com/lethe-cdc/lethe/internal/config"
	"github.com/lethe-cdc/lethe/internal/gaps"
	"github.com/lethe-cdc/lethe/internal/kafka"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/metrics"
	"github.com/lethe-cdc/lethe/internal/names"
	"github.com/lethe-cdc/lethe/internal/progress"
	"github.com/lethe-cdc/lethe/internal/source"
	"github.com/lethe-cdc/lethe/schema"
)

const batchRecords = 20_000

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
	opened   ledger.State
	transact *kgo.GroupTransactSession
	plan     *schema.Plan
	guard    *guard
	byTopic  map[string]*stream
	batch    batch
	// signature is that of the source's columns, when they were last looked at.
	signature string
	looked    time.Time
}

// stream is one table's way from its raw topic to its clean one.
type stream struct {
	*masker
	codec *clean.Codec
	// floor is the epoch of the table's last snapshot, which supersedes earlier events.
	floor int
}

// batch is what one poll's events came to.
type batch struct {
	out        output
	records    []kgo.Record
	unreadable []ledger.Quarantined
	needs      []ledger.Need
	counts     progress.Counts
}

// runPlan returns nil when the session is out of date.
func (l Loop) runPlan(ctx context.Context) error {
	plan, state, err := l.Ledger.Current(ctx)
	if err != nil {
		return err
	}
	s := &session{Loop: l, opened: state, plan: plan}
	if err := s.compile(ctx, plan); err != nil {
		return err
	}
	name := l.Config.Name
	s.transact, err = l.Kafka.Transact(ctx, name.AnonymizerGroup(), name.TransactionalID(l.Replica), plan.RawTopics(), l.Config.SessionTimeout, kgo.MaxBufferedRecords(4*batchRecords))
	if err != nil {
		return err
	}
	defer s.transact.Close()
	return kafka.Consume(ctx, s.transact.Client(), batchRecords, s.process)
}

func (s *session) compile(ctx context.Context, plan *schema.Plan) error {
	var err error
	if s.guard, err = newGuard(ctx, s.Ledger); err != nil {
		return err
	}
	snapshots, err := s.Ledger.Snapshots(ctx)
	if err != nil {
		return err
	}
	codec, err := clean.Open(ctx, s.Ledger, s.Kafka, plan)
	if err != nil {
		return err
	}
	if err := codec.Writable(); err != nil {
		return err
	}
	s.byTopic = map[string]*stream{}
	for i := range plan.Tables {
		table := &plan.Tables[i]
		m, err := s.guard.newMasker(plan, table)
		if err != nil {
			return err
		}
		s.byTopic[table.RawTopic] = &stream{m, codec, snapshots[table.Name].Epoch}
	}
	return nil
}

func (s *session) process(ctx context.Context, fetches kgo.Fetches) (more bool, err error) {
	// Read after the poll, the ledger is at least as new as the events.
	state, err := s.Ledger.State(ctx)
	if err != nil || state.Outdates(s.opened) {
		return false, err
	}
	b := &s.batch
	b.out.reset()
	*b = batch{out: b.out, records: b.records[:0]}
	if fetches.NumRecords() > 0 {
		if err := s.prepare(ctx, state, fetches); err != nil {
			return false, err
		}
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			for _, r := range p.Records {
				b.add(s.byTopic[p.Topic], r)
			}
		})
		if err := s.record(ctx, state); err != nil {
			return false, err
		}
		if err := s.commit(ctx); err != nil {
			return false, err
		}
	}
	progress.Consumed(ctx, kafka.CommittedBy(s.transact.Client()), b.counts)
	metrics.Count(metrics.Anonymizer, b.counts)
	return true, nil
}

// prepare reads all that masking a poll's events depends on.
func (s *session) prepare(ctx context.Context, state ledger.State, fetches kgo.Fetches) error {
	if err := (gaps.Finder{Ledger: s.Ledger, Kafka: s.Kafka, Plan: s.plan}).CheckPoll(ctx, s.transact.Client(), fetches); err != nil {
		return err
	}
	if err := s.checkSource(ctx, fetches); err != nil {
		return err
	}
	err := s.guard.begin(ctx, s.Ledger, state)
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if err == nil && len(p.Records) > 0 {
			err = s.byTopic[p.Topic].loadKeys(ctx, s.Ledger, func(yield func([]byte) bool) {
				for i := 0; i < len(p.Records) && yield(p.Records[i].Value); i++ {
				}
			}, true)
		}
	})
	return err
}

func (b *batch) add(s *stream, r *kgo.Record) {
	if r.Attrs.IsControl() {
		return
	}
	at, err := positionOf(r, s.floor)
	epoch := at.epoch
	if epoch < s.floor {
		return
	}
	first, result := len(b.out.records), ignored
	if err == nil {
		result, err = s.mask(&b.out, r.Value, at)
	}
	for _, c := range b.out.records[first:] {
		if record, unfit := s.codec.Placed(s.table, c.key, c.route, c.value); unfit == nil {
			b.records = append(b.records, record)
		} else if err == nil {
			err = unfit
		}
	}
	switch {
	case err != nil:
		b.counts.Quarantined++
		b.unreadable = append(b.unreadable, ledger.Quarantined{
			Table: s.table.Name, Topic: r.Topic, Partition: r.Partition, Offset: r.Offset,
			Epoch: epoch, Reason: err.Error(), Snapshot: s.event.op == 'r',
		})
	case result == masked:
		b.counts.Records++
		if s.converts() {
			b.counts.Converted++
		}
	case result == suppressed:
		b.counts.Suppressed++
	case result == skipped:
		b.counts.Skipped++
	case result == truncated && !s.table.IgnoreTruncate:
		// A truncate reaches one partition, and has no order against the others.
		b.needs = append(b.needs, ledger.Need{Tables: []string{s.table.Name}, Reason: ledger.Truncated, Epoch: &epoch, Automatic: true})
	}
}

// positionOf reads r's headers. A record with no epoch is taken to be of floor.
func positionOf(r *kgo.Record, floor int) (position, error) {
	at := position{epoch: floor, offset: r.Offset}
	for _, h := range r.Headers {
		switch h.Key {
		case names.EpochHeader:
			epoch, err := strconv.Atoi(string(h.Value))
			if err != nil || epoch < 0 || epoch > schema.MaxEpoch {
				return at, errBadEpoch
			}
			at.epoch = epoch
		case names.NewKeyHeader:
			at.rekeyed = true
		case names.OldKeyHeader:
			at.oldKey = h.Value
		}
	}
	return at, nil
}

// record writes the batch's findings to the ledger. That precedes the commit,
// so that a crash repeats them rather than loses them.
func (s *session) record(ctx context.Context, state ledger.State) error {
	for table, itself := range s.guard.moved {
		tables := s.plan.Family(table)
		// The event has brought the row itself back, unless an erasure that is
		// running found it before it moved, and removes it yet.
		if state.Holder.Run == "" && !itself {
			tables = tables[1:]
		}
		s.batch.needs = append(s.batch.needs, ledger.Need{Tables: tables, Reason: "a row went from a forgotten person to someone else", Automatic: true})
	}
	for _, need := range s.batch.needs {
		if err := s.Ledger.MarkDue(ctx, need); err != nil {
			return err
		}
	}
	if err := s.Ledger.Deny(ctx, s.guard.entries); err != nil {
		return err
	}
	if _, err := s.Ledger.Submit(ctx, s.guard.requests); err != nil {
		return err
	}
	return s.Ledger.Quarantine(ctx, s.batch.unreadable)
}

func (s *session) commit(ctx context.Context) error {
	committed, err := kafka.Transaction(ctx, s.transact, s.batch.records)
	if !committed {
		s.batch.counts = progress.Counts{}
	}
	return err
}
