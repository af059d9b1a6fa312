package pipeline

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lethe-cdc/lethe/internal/kafka"
	"github.com/lethe-cdc/lethe/internal/progress"
	"github.com/lethe-cdc/lethe/internal/record"
	"github.com/lethe-cdc/lethe/internal/warehouse"
	"github.com/lethe-cdc/lethe/schema"
)

// SweepResult is what FinishSnapshot found.
type SweepResult struct {
	// Deleted counts the rows that ClickHouse had and the snapshot had not.
	Deleted int64 `json:"deleted"`
	// Incomplete lists the tables that were not swept, because a record of their
	// snapshot was quarantined and its row would have been taken for deleted.
	Incomplete []string `json:"incomplete,omitempty"`
}

// FinishSnapshot waits for a snapshot to reach ClickHouse, and then marks as
// deleted every row that it did not renew.
func (p *Pipeline) FinishSnapshot(ctx context.Context, s Snapshot) (result SweepResult, err error) {
	plan, state, err := p.Ledger.Current(ctx)
	if err != nil {
		return result, err
	}
	if s.Full {
		state.Stream = s.Epoch
		if err := p.Ledger.SetStream(ctx, s.Epoch, s.Epoch); err != nil {
			return result, err
		}
	}
	if err := p.removeStreams(ctx, state.Stream); err != nil {
		return result, err
	}
	if err := p.Drain(ctx, plan); err != nil {
		return result, err
	}
	if result.Incomplete, err = p.Ledger.IncompleteTables(ctx, s.Epoch); err != nil {
		return result, err
	}
	var complete []string
	var stale []warehouse.Query
	for _, t := range s.of(plan) {
		if slices.Contains(result.Incomplete, t.Name) {
			continue
		}
		complete = append(complete, t.Name)
		q := warehouse.Query{Table: &t, Fields: t.MarkerFields(), Current: true, Where: fmt.Sprintf("%s < %d", schema.FieldVersion, schema.EpochStart(s.Epoch))}
		if rows, err := p.Warehouse.Count(ctx, q); err != nil {
			return result, err
		} else if rows > 0 {
			stale = append(stale, q)
		}
	}
	if len(stale) > 0 {
		if result.Deleted, err = p.sweep(ctx, plan, state.Stream, s.Epoch, stale); err != nil {
			return result, err
		}
	}
	return result, p.Ledger.CompleteSnapshot(ctx, complete, s.Epoch)
}

// sweep writes a delete marker for each stale row. Compaction keeps a key's last
// record, so a marker must not follow a newer record of its row: the connector
// is stopped, and the consumers have nothing left, while it runs.
func (p *Pipeline) sweep(ctx context.Context, plan *schema.Plan, stream, epoch int, stale []warehouse.Query) (deleted int64, err error) {
	if err := p.stopStream(ctx, stream); err != nil {
		return 0, err
	}
	if err := p.Drain(ctx, plan); err != nil {
		return 0, err
	}
	ends, err := p.Kafka.EndOffsets(ctx, plan.CleanTopics()...)
	if err != nil {
		return 0, err
	}
	marker := record.Metadata{Version: schema.EpochStart(epoch), Deleted: true, Op: 'd', SourceMicros: time.Now().UnixMicro()}
	for _, q := range stale {
		partitioner := kafka.NewPartitioner(len(ends[q.Table.CleanTopic]))
		placer := record.NewPlacer(q.Table)
		var batch []*kgo.Record
		flush := func() error {
			deleted += int64(len(batch))
			progress.Note(ctx, "%d rows that the source no longer has are marked deleted", deleted)
			err := p.Kafka.Produce(ctx, batch...)
			batch = batch[:0]
			return err
		}
		err := p.Warehouse.Select(ctx, q, func(row []byte) error {
			key, route, err := placer.Place(row)
			if err != nil {
				return err
			}
			batch = append(batch, &kgo.Record{
				Topic: q.Table.CleanTopic, Partition: partitioner.Partition(route),
				Key: key, Value: marker.Close(append(bytes.Clone(row[:len(row)-1]), ',')),
			})
			if len(batch) < 5000 {
				return nil
			}
			return flush()
		})
		if err == nil {
			err = flush()
		}
		if err != nil {
			return deleted, err
		}
	}
	return deleted, p.Drain(ctx, plan)
}
