package postgres

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/names"
	"github.com/lethe-cdc/lethe/internal/pgdb"
	"github.com/lethe-cdc/lethe/internal/progress"
)

// Slot is one of the pipeline's replication slots.
type Slot struct {
	Name string `json:"name"`
	// Active says that a connector is reading from it.
	Active bool `json:"active"`
	// Ready is false while its creation waits for open transactions.
	Ready bool `json:"ready"`
	// Lost says that Postgres has removed WAL that it needed.
	Lost bool `json:"lost"`
	// RetainedBytes is the WAL that it keeps on the source's disk.
	RetainedBytes int64 `json:"retained_bytes"`
	// Confirmed is the log position before which every change is in Kafka.
	Confirmed int64 `json:"confirmed_lsn"`
}

// Slots returns the pipeline's slots, by the epoch in their names.
func (s *Source) Slots(ctx context.Context) (map[int]Slot, error) {
	all, err := query(ctx, s, "list replication slots", pgx.RowToStructByPos[Slot], `
		SELECT slot_name, active, confirmed_flush_lsn IS NOT NULL, coalesce(wal_status = 'lost', false),
			coalesce(pg_current_wal_lsn() - restart_lsn, 0)::bigint, coalesce(confirmed_flush_lsn - '0/0', 0)::bigint
		FROM pg_replication_slots WHERE database = current_database()`)
	ours := map[int]Slot{}
	for _, slot := range all {
		if epoch, ok := s.pipeline.SlotEpoch(slot.Name); ok {
			ours[epoch] = slot
		}
	}
	return ours, err
}

// ErrNoFreeSlot says that the server has no room for another slot.
var ErrNoFreeSlot = fault.New("drop an unused one with pg_drop_replication_slot, or raise max_replication_slots and restart Postgres",
	"a snapshot needs a new replication slot, and all of the source's are taken")

// CheckFreeSlot tests that the server has room for one more slot.
func (s *Source) CheckFreeSlot(ctx context.Context) error {
	var full bool
	err := s.pool.QueryRow(ctx, `SELECT count(*) >= current_setting('max_replication_slots')::int FROM pg_replication_slots`).Scan(&full)
	if full {
		return ErrNoFreeSlot
	}
	return failed("count replication slots", err)
}

const objectInUse = "55006"

// DropSlot drops the slot of an epoch, if it exists, and ends the session that holds it.
func (s *Source) DropSlot(ctx context.Context, epoch int) error {
	name := s.pipeline.Slot(epoch)
	return progress.Until(ctx, func() (bool, error) {
		found, err := s.pool.Exec(ctx, `
			SELECT CASE WHEN active THEN pg_terminate_backend(active_pid)::text ELSE pg_drop_replication_slot(slot_name)::text END
			FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database()`, name)
		if pgdb.Is(err, objectInUse) {
			return false, nil
		}
		return found.RowsAffected() == 0, failed("drop slot "+name, err)
	})
}

// Blockers describes the transactions that the creation of a slot waits for.
// It leaves out their SQL, which may hold personal data.
func (s *Source) Blockers(ctx context.Context, epoch int) (string, error) {
	blockers, err := query(ctx, s, "look for open transactions", pgx.RowTo[string], `
		SELECT CASE WHEN b.pid = 0 THEN 'a prepared transaction' ELSE
			concat('process ', b.pid, ' of role ' || usename, ', open for ' || date_trunc('second', now() - xact_start)) END
		FROM pg_replication_slots s, unnest(pg_blocking_pids(s.active_pid)) b(pid) LEFT JOIN pg_stat_activity a USING (pid)
		WHERE slot_name = $1`, s.pipeline.Slot(epoch))
	return strings.Join(blockers, " and "), err
}

// Mark commits an empty message to the log and returns its position. It changes no table.
func (s *Source) Mark(ctx context.Context) (position int64, err error) {
	err = s.pool.QueryRow(ctx, `SELECT (pg_logical_emit_message(true, $1, ''::text) - '0/0')::bigint`, names.MessagePrefix).Scan(&position)
	return position, failed("mark the log", err)
}

// AwaitConfirmed returns once every change committed before the call is in
// Kafka, and Debezium has recorded that, so that no restart sends it again.
// Between looks it tells check how long the slot has stood still, to learn of a
// connector that never will.
func (s *Source) AwaitConfirmed(ctx context.Context, epoch int, check func(still time.Duration) error) error {
	var confirmed int64
	moved := time.Now()
	target, err := s.Mark(ctx)
	if err != nil {
		return err
	}
	return progress.Until(ctx, func() (bool, error) {
		slots, err := s.Slots(ctx)
		if err != nil {
			return false, err
		}
		slot, exists := slots[epoch]
		if !exists || slot.Lost {
			return false, fault.New("run `lethe backfill`", "the replication slot %s is lost", s.pipeline.Slot(epoch))
		}
		if slot.Confirmed > target {
			return true, nil
		}
		progress.Note(ctx, "waiting for Debezium to confirm the source's log%s", behind(target-slot.Confirmed))
		// Debezium confirms a commit only when it handles a later one.
		if _, err := s.Mark(ctx); err != nil {
			return false, err
		}
		if slot.Confirmed != confirmed {
			confirmed, moved = slot.Confirmed, time.Now()
		}
		return false, check(time.Since(moved))
	})
}

func behind(bytes int64) string {
	if bytes < 1<<20 {
		return ""
	}
	return fmt.Sprintf(": %d MiB to go", bytes>>20)
}
