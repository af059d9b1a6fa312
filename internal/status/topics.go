package status

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/lethe-cdc/lethe/internal/kafka"
)

func (r *reader) topics(ctx context.Context, found *Findings) error {
	reshaped, err := r.Gaps(r.plan).Topics(ctx)
	if err != nil {
		return err
	}
	expired, err := r.Gaps(r.plan).Expired(ctx)
	if err != nil {
		return err
	}
	for _, gap := range slices.Concat(reshaped, expired) {
		if !r.loading() {
			found.add(BackfillNeeded, backfillTable(gap.Table), "table %s needs a snapshot, because %s", gap.Table, gap.Reason)
		}
	}
	if err := r.lag(ctx, r.Config.Name.AnonymizerGroup(), r.plan.RawTopics(), func(t *Table) *int64 { return &t.RawLag }); err != nil {
		return err
	}
	return r.lag(ctx, r.Config.Name.SinkGroup(), r.plan.CleanTopics(), func(t *Table) *int64 { return &t.CleanLag })
}

// lag fills in how far a group is behind in topics, which are in the order of the tables.
func (r *reader) lag(ctx context.Context, group string, topics []string, field func(*Table) *int64) error {
	position, err := r.Kafka.Position(ctx, group, topics...)
	if err != nil {
		return err
	}
	ends, err := r.Kafka.EndOffsets(ctx, topics...)
	for i, topic := range topics {
		table := &r.report.Tables[i]
		if *field(table) = ends.Beyond(position, topic); *field(table) > 0 {
			table.LagSeconds = max(table.LagSeconds, r.age(ctx, topic, position).Seconds())
		}
	}
	return err
}

// age returns how long ago the source committed the oldest record that a group
// has yet to read. It is 0 if none can be read, as when a trim has just passed.
func (r *reader) age(ctx context.Context, topic string, position kafka.Offsets) (oldest time.Duration) {
	next, _ := r.Kafka.Next(ctx, topic, position)
	for _, record := range next {
		var times struct {
			Clean time.Time `json:"_source_ts"`
			Raw   struct {
				Millis int64 `json:"ts_ms"`
			} `json:"source"`
		}
		// A clean record may have a column of its own called source, which does not decode.
		_ = json.Unmarshal(record.Value, &times)
		if !times.Clean.IsZero() {
			oldest = max(oldest, time.Since(times.Clean))
		} else if times.Raw.Millis > 0 {
			oldest = max(oldest, time.Since(time.UnixMilli(times.Raw.Millis)))
		}
	}
	return oldest.Round(time.Millisecond)
}
