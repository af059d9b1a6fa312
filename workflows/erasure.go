package workflows

import (
	"github.com/dustin/go-humanize/english"

	"github.com/lethe-cdc/lethe/activities"
	"github.com/lethe-cdc/lethe/internal/forget"
)

// erase takes every waiting request, and every row that has slipped in since the
// last erasure, through the steps together. With purge, or after a snapshot that
// was cut short, it empties the raw topics even if there is no request. It returns
// how many receipts it issued.
func (o *operation) erase(purge bool) (int, error) {
	none := activities.None{}
	var batch forget.Batch
	err := o.step("suppress", func() (string, error) {
		err := o.call(act.AcceptRequests, none, &batch)
		return english.Plural(batch.Requests, "request", ""), err
	})
	purge = purge || batch.Purge
	if err != nil || batch.Requests == 0 && !batch.FollowUp && !purge {
		return 0, err
	}
	requested := batch.Requests > 0
	var proof forget.Proof
	var issued activities.Changed
	for _, s := range []struct {
		needed           bool
		name             string
		activity, result any
	}{
		{requested, "source", act.DeleteInSource, nil},
		{requested, "barrier", act.Barrier, nil},
		{true, "clickhouse", act.EraseClickHouse, nil},
		{true, "clean topics", act.ScrubCleanTopics, &proof.Clean},
		{requested || purge, "raw topics", act.PurgeRawTopics, &proof.Raw},
	} {
		if s.needed {
			if err := o.step(s.name, func() (string, error) { return "", o.call(s.activity, none, s.result) }); err != nil {
				return 0, err
			}
		}
	}
	err = o.step("read back", func() (string, error) {
		err := o.call(act.ConcludeErasure, proof, &issued)
		return english.Plural(issued.Count, "receipt", ""), err
	})
	return issued.Count, err
}
