package ledger

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/lethe-cdc/lethe/internal/kafka"
)

// RecordTrim records that Lethe is about to trim raw records that it has read.
func (l *Ledger) RecordTrim(ctx context.Context, starts kafka.Offsets) error {
	return l.exec(ctx, "record the trim", `
		INSERT INTO trims SELECT $1, t.key, p.key::int, p.value::bigint FROM jsonb_each($2) t, jsonb_each_text(t.value) p
		ON CONFLICT (pipeline, topic, partition) DO UPDATE SET kafka_offset = excluded.kafka_offset`, starts)
}

// Trims returns how far Lethe itself has trimmed each raw partition.
func (l *Ledger) Trims(ctx context.Context) (kafka.Offsets, error) {
	rows, err := query(ctx, l, "read the trims", pgx.RowToStructByPos[struct {
		Topic     string
		Partition int32
		Offset    int64
	}], `SELECT topic, partition, kafka_offset FROM trims WHERE pipeline = $1`)
	trims := kafka.Offsets{}
	for _, r := range rows {
		trims.Set(r.Topic, r.Partition, r.Offset)
	}
	return trims, err
}
