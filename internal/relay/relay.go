// Package relay feeds a pipeline from a Debezium connector that someone else runs.
//
// It only reads that connector's config, state and topics. The loop in loop.go copies
// their records to Lethe's own raw topics, in Lethe's own form and under its epoch, and
// snapshot.go reads tables straight from the source into the same topics. So the relay
// can be stopped and started as a connector of Lethe's would be, and nothing after the
// raw topics knows the difference. adapt.go and check.go read the connector's config.
package relay

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/lethe-cdc/lethe/connectors"
	"github.com/lethe-cdc/lethe/internal/config"
	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/kafka"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/progress"
	"github.com/lethe-cdc/lethe/internal/source"
	"github.com/lethe-cdc/lethe/schema"
)

// Feed is the relay as a pipeline's feed. Its place is its consumer group's offsets, which
// all its streams share: one that only snapshots has none of its own.
type Feed struct {
	Config  *config.Config
	Ledger  *ledger.Ledger
	Kafka   *kafka.Cluster
	Connect *connectors.Client
	Source  source.Source
}

func (f Feed) group() string { return f.Config.Name.RelayGroup() }

// Start takes a place in each of the topics that has none, and then snapshots. Whatever
// changes meanwhile comes after that place.
func (f Feed) Start(ctx context.Context, stream connectors.Capture) error {
	topics := (&schema.Plan{Tables: stream.Tables}).OriginTopics()
	// An event from before a rename must not meet the rules from after it.
	if err := f.awaitConnector(ctx, topics); err != nil {
		return err
	}
	if err := f.takePlace(ctx, topics); err != nil {
		return err
	}
	if err := f.Ledger.PlaceRelay(ctx, stream.Stream); err != nil {
		return err
	}

	read := &schema.Plan{Tables: slices.DeleteFunc(slices.Clone(stream.Tables), func(t schema.Table) bool { return slices.Contains(stream.Skip, t.Name) })}
	ends, err := f.Kafka.EndOffsets(ctx, read.OriginTopics()...)
	if err != nil {
		return err
	}
	if err := f.snapshot(ctx, read.Tables, stream.Epoch); err != nil {
		return err
	}
	// Earlier events must not be played over the snapshot, which has seen what no event
	// shows, such as a TRUNCATE. Until the sweep, nothing stands for their deletes.
	if err := f.Ledger.MarkDue(ctx, ledger.Need{Tables: read.Names(), Reason: "its last backfill did not finish", Epoch: new(stream.Epoch - 1)}); err != nil {
		return err
	}
	return f.Kafka.Commit(ctx, f.group(), ends)
}

func (f Feed) takePlace(ctx context.Context, topics []string) error {
	committed, err := f.Kafka.Committed(ctx, f.group())
	if err != nil {
		return err
	}
	topics = slices.DeleteFunc(topics, func(topic string) bool { return len(committed[topic]) > 0 })
	if len(topics) == 0 {
		return nil
	}
	if err := f.acceptShapes(ctx, topics); err != nil {
		return err
	}
	ends, err := f.Kafka.EndOffsets(ctx, topics...)
	if err != nil {
		return err
	}
	return f.Kafka.Commit(ctx, f.group(), ends)
}

// acceptShapes records the topics as they are. One that does not exist yet has the zero shape.
func (f Feed) acceptShapes(ctx context.Context, topics []string) error {
	shapes, err := f.Kafka.Shapes(ctx, topics)
	if err != nil {
		return err
	}
	all := map[string]kafka.Shape{}
	for _, topic := range topics {
		all[topic] = shapes[topic]
	}
	return f.Ledger.AcceptShapes(ctx, all)
}

// Resume lets the loop run. A snapshot's rows are not in the same partitions as their
// changes, so their offsets do not compare, and the changes take an epoch of their own.
func (f Feed) Resume(ctx context.Context, stream connectors.Capture) (err error) {
	if stream.Epoch == stream.Stream {
		if stream.Epoch, err = f.Ledger.RaiseEpoch(ctx, 0); err != nil {
			return err
		}
		if err := f.Ledger.SetStream(ctx, stream.Stream, stream.Epoch); err != nil {
			return err
		}
	}
	return f.Ledger.RunRelay(ctx, true)
}

// Stop returns once the loop has left its group. It looks at the ledger before each commit, so it cannot write after that.
func (f Feed) Stop(ctx context.Context, _ int) error {
	if err := f.Ledger.RunRelay(ctx, false); err != nil {
		return err
	}
	return f.Kafka.AwaitEmpty(ctx, f.group())
}

// Remove gives the place up, unless a stream is to be kept.
func (f Feed) Remove(ctx context.Context, keep int) error {
	if keep != 0 {
		return nil
	}
	if err := f.Ledger.RemoveRelay(ctx); err != nil {
		return err
	}
	return f.Kafka.DeleteGroups(ctx, f.group())
}

// RestartFailed leaves the connector to its owner.
func (Feed) RestartFailed(context.Context, int) (bool, error) { return false, nil }

// Status returns the state of the user's connector.
func (f Feed) Status(ctx context.Context, _ int) (connectors.Status, error) {
	status, err := f.Connect.Status(ctx, f.Config.Connector)
	status.Foreign = true
	return status, err
}

// Place says whether the topics still hold all that the relay has yet to read. Only the
// connector's owner knows how far it should be in the source's log.
func (f Feed) Place(ctx context.Context, stream int) (place source.Place, err error) {
	state, err := f.Ledger.Relay(ctx)
	if err != nil {
		return place, err
	}
	place = source.Place{Ready: true, Active: state.Running, Idle: true}
	if state.Stream == 0 || stream < state.Stream {
		place.Lost = fault.New(backfill, "Lethe has no place in the topics of connector %s", f.Config.Connector)
		return place, nil
	}
	plan, _, err := f.Ledger.Current(ctx)
	if err == nil {
		place.Lost, err = f.gap(ctx, plan.OriginTopics())
	}
	if err == nil && place.Lost == nil {
		place.Lost, err = f.reconfigured(ctx, plan)
	}
	return place, err
}

// reconfigured returns a problem if the connector no longer writes a table as the plan has it.
func (f Feed) reconfigured(ctx context.Context, plan *schema.Plan) (*fault.Problem, error) {
	s, err := f.settings(ctx)
	if err != nil && s.config == nil && fault.Permanent(err) {
		return nil, nil // Status says that it is gone.
	} else if err != nil {
		return nil, err
	}
	for _, t := range plan.Tables {
		if s.digest(&t) != t.Origin.Digest {
			return fault.New("see `lethe plan`, and run `lethe provision`", "connector %s has other settings than table %s was planned for", f.Config.Connector, t.Name), nil
		}
	}
	return nil, nil
}

const backfill = "run `lethe backfill`"

// gap returns why some of the topics' records cannot be read in order, or nil.
func (f Feed) gap(ctx context.Context, topics []string) (*fault.Problem, error) {
	known, err := f.Ledger.Shapes(ctx)
	if err != nil {
		return nil, err
	}
	now, err := f.Kafka.Shapes(ctx, topics)
	if err != nil {
		return nil, err
	}
	// The starts are read first, so that a trim in between is not taken for a gap.
	starts, err := f.Kafka.StartOffsets(ctx, topics...)
	if err != nil {
		return nil, err
	}
	committed, err := f.Kafka.Committed(ctx, f.group())
	for _, topic := range topics {
		switch was, placed := known[topic]; {
		case !placed:
		case was != kafka.Shape{} && was != now[topic]:
			return fault.New(backfill, "topic %s was deleted, recreated or repartitioned", topic), err
		case starts.Beyond(committed, topic) > 0:
			return fault.New(backfill, "records of topic %s expired before they were read", topic), err
		}
	}
	return nil, err
}

// Intact reports whether the relay can go on without a gap.
func (f Feed) Intact(ctx context.Context, stream int) (bool, error) {
	place, err := f.Place(ctx, stream)
	return err == nil && place.Lost == nil, err
}

// Await waits for the connector, and then for the loop. It is patient only for a
// snapshot, which is in the raw topics once Start has returned.
func (f Feed) Await(ctx context.Context, stream int, patient bool) error {
	if patient {
		return nil
	}
	switch place, err := f.Place(ctx, stream); {
	case err != nil:
		return err
	case place.Lost != nil:
		return place.Lost
	case !place.Active:
		return fault.New("run `lethe provision`", "the relay from connector %s is stopped", f.Config.Connector)
	}
	plan, _, err := f.Ledger.Current(ctx)
	if err != nil {
		return err
	}
	if err := f.awaitConnector(ctx, plan.OriginTopics()); err != nil {
		return err
	}
	ends, err := f.Kafka.EndOffsets(ctx, plan.OriginTopics()...)
	if err != nil {
		return err
	}
	return f.Kafka.AwaitGroup(ctx, f.group(), ends)
}

// awaitConnector returns once the connector has written every change from before the call.
// That is certain when it has stored the offset of a later one. Lethe may not write to the
// source's log to bring one about, so a running connector that writes nothing for a while counts too.
func (f Feed) awaitConnector(ctx context.Context, ours []string) error {
	asked, err := f.Source.Now(ctx)
	if err != nil {
		return err
	}
	s, err := f.settings(ctx)
	if err != nil {
		return err
	}
	name := f.Config.Connector
	var ends kafka.Offsets
	began, moved := time.Now(), time.Now()
	return progress.Until(ctx, func() (bool, error) {
		progress.Note(ctx, "waiting for connector %s to catch up", name)
		status, err := f.Status(ctx, 0)
		if err != nil {
			return false, err
		}
		if status.State != connectors.Running {
			if moved = time.Now(); status.State == connectors.Unassigned && time.Since(began) < time.Minute {
				return false, nil
			}
			return false, fault.New("have its owner start it", "connector %s is %s", name, status.State)
		}
		var stored struct {
			Micros   int64           `json:"ts_usec"`
			Seconds  int64           `json:"ts_sec"`
			Snapshot json.RawMessage `json:"snapshot"`
		}
		if err := f.Connect.Offset(ctx, name, &stored); err != nil {
			return false, err
		}
		if stored.Snapshot == nil && max(stored.Micros, stored.Seconds*1e6) > asked.UnixMicro() {
			return true, nil
		}
		topics, err := f.Connect.Topics(ctx, name)
		if err != nil {
			return false, err
		}
		topics = slices.DeleteFunc(topics, func(topic string) bool { return !s.holdsRows(topic) })
		now, err := f.Kafka.EndOffsets(ctx, append(topics, ours...)...)
		if !maps.EqualFunc(now, ends, maps.Equal) {
			ends, moved = now, time.Now()
		}
		return time.Since(moved) >= f.Config.ConnectorQuiet, err
	})
}

// Purge empties the topics of some tables, once the relay has read them, and returns the offsets that it covers.
func (f Feed) Purge(ctx context.Context, tables []*schema.Table) (from, to kafka.Offsets, err error) {
	var topics []string
	for _, t := range tables {
		topics = append(topics, t.Origin.Topic)
	}
	if from, err = f.Kafka.StartOffsets(ctx, topics...); err != nil {
		return nil, nil, err
	}
	// The relay's offsets are past whatever goes, so there is no gap to excuse.
	to, err = f.Kafka.Purge(ctx, from.Topics(), kafka.Trimmer{Group: f.group(), Announce: func(context.Context, kafka.Offsets) error { return nil }})
	return from, to, err
}
