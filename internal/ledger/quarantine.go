package ledger

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Quarantined is a record that could not be read: where it is and why, never
// what it holds.
type Quarantined struct {
	Table     string `json:"table"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Epoch     int    `json:"epoch"`
	Reason    string `json:"reason"`
	// Snapshot says that the record may have been a snapshot's.
	Snapshot bool `json:"snapshot"`
}

// Quarantine records entries. A replay adds none twice.
func (l *Ledger) Quarantine(ctx context.Context, entries []Quarantined) error {
	if len(entries) == 0 {
		return nil
	}
	return l.exec(ctx, "quarantine records", `
		INSERT INTO quarantine (pipeline, table_name, topic, partition, kafka_offset, epoch, reason, snapshot)
		SELECT $1, e.* FROM jsonb_to_recordset($2)
			AS e("table" text, topic text, partition int, "offset" bigint, epoch int, reason text, snapshot boolean)
		ON CONFLICT DO NOTHING`, entries)
}

// QuarantineGroup counts the entries of one topic and reason, and shows the latest.
type QuarantineGroup struct {
	Count int64 `json:"count"`
	Quarantined
}

// QuarantineSummary returns the quarantine, grouped by topic and reason.
func (l *Ledger) QuarantineSummary(ctx context.Context) ([]QuarantineGroup, error) {
	return query(ctx, l, "read the quarantine", pgx.RowToStructByPos[QuarantineGroup], `
		SELECT DISTINCT ON (topic, reason)
			count(*) OVER (PARTITION BY topic, reason), table_name, topic, partition, kafka_offset, epoch, reason, snapshot
		FROM quarantine WHERE pipeline = $1
		ORDER BY topic, reason, created_at DESC, kafka_offset DESC`)
}

// IncompleteTables returns the tables that had a record of an epoch's snapshot quarantined.
func (l *Ledger) IncompleteTables(ctx context.Context, epoch int) ([]string, error) {
	return query(ctx, l, "read the quarantine", pgx.RowTo[string],
		`SELECT DISTINCT table_name FROM quarantine WHERE pipeline = $1 AND epoch = $2 AND snapshot ORDER BY 1`, epoch)
}
