package workflows

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/lethe-cdc/lethe/activities"
	"github.com/lethe-cdc/lethe/internal/pipeline"
)

// SnapshotSummary says what a workflow's snapshot did. It is zero if none was needed.
type SnapshotSummary struct {
	Tables []string `json:"tables,omitempty"`
	Epoch  int      `json:"epoch,omitempty"`
	Rows   int64    `json:"rows"`
	// Deleted counts the rows that ClickHouse had and the source no longer has.
	Deleted int64 `json:"deleted"`
}

const snapshotAttempts = 5

// snapshot is the one way that a table is loaded, the first time or any other.
// However it ends, it leaves one connector and one slot, or none if there never were any.
func (o *operation) snapshot(scope pipeline.Scope, prepare func() error) (SnapshotSummary, error) {
	var summary SnapshotSummary
	err := prepare()
	if err == nil {
		err = o.attemptSnapshots(scope, &summary)
	}
	if err = o.finally(err, act.Settle); err != nil {
		return summary, err
	}
	var cleansed activities.Tables
	err = o.step("old values", func() (string, error) {
		if err := o.call(act.Cleanse, activities.None{}, &cleansed); err != nil {
			return "", o.finally(err, act.Settle)
		} else if len(cleansed.Names) == 0 {
			return "none to erase", nil
		}
		return "erased from " + strings.Join(cleansed.Names, ", "), nil
	})
	// Old values with no snapshot mean that an earlier run was stopped at this point.
	if err != nil || summary.Epoch == 0 && len(cleansed.Names) == 0 {
		return summary, err
	}
	// The snapshot has copied forgotten people to the raw topics, and some of their
	// rows may have slipped through ahead of the rows that show whose they are.
	var outlook activities.Outlook
	if err := o.call(act.ReadOutlook, activities.RequestID{}, &outlook); err != nil || !outlook.Forgotten {
		return summary, err
	}
	_, err = o.erase(true)
	return summary, err
}

func (o *operation) attemptSnapshots(scope pipeline.Scope, summary *SnapshotSummary) error {
	last := "see Kafka Connect's log"
	for range snapshotAttempts {
		var s pipeline.Snapshot
		err := o.step("connector", func() (string, error) {
			if err := o.call(act.BeginSnapshot, scope, &s); err != nil || s.Epoch == 0 {
				return "unchanged", err
			}
			return fmt.Sprintf("running, epoch %d", s.Epoch), o.call(act.StartConnector, s, nil)
		})
		if err != nil || s.Epoch == 0 {
			return err
		}
		var read pipeline.SnapshotResult
		err = o.step("snapshot", func() (string, error) {
			if err := o.call(act.AwaitSnapshot, s, &read); err != nil || read.Restarted {
				return "interrupted, so it starts again", err
			}
			return humanize.Comma(read.Rows) + " rows", nil
		})
		if err != nil {
			return err
		}
		if !read.Restarted {
			*summary = SnapshotSummary{Tables: s.Tables, Epoch: s.Epoch, Rows: read.Rows}
			return o.finishSnapshot(s, summary)
		}
		scope.Tables, last = s.Read(), cmp.Or(read.Failure, last)
	}
	return refuse(fmt.Sprintf("Debezium was interrupted in %d snapshots in a row: %s; mend that, then run `lethe backfill`", snapshotAttempts, last))
}

func (o *operation) finishSnapshot(s pipeline.Snapshot, summary *SnapshotSummary) error {
	return o.step("clickhouse", func() (string, error) {
		var swept pipeline.SweepResult
		if err := o.call(act.FinishSnapshot, s, &swept); err != nil {
			return "", err
		}
		summary.Deleted = swept.Deleted
		if len(swept.Incomplete) > 0 {
			return "", refuse("the pipeline is streaming, but rows of " + strings.Join(swept.Incomplete, ", ") +
				" could not be read and were quarantined; `lethe status` says why; mend that, then run `lethe backfill`")
		}
		if swept.Deleted > 0 {
			return "caught up, and " + humanize.Comma(swept.Deleted) + " rows that the source no longer has are deleted", nil
		}
		return "caught up", nil
	})
}
