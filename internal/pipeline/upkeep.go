package pipeline

import (
	"context"
	"time"

	"github.com/lethe-cdc/lethe/internal/gaps"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/schema"
)

// Gaps returns the finder of what Kafka has lost of a plan's changes.
func (p *Pipeline) Gaps(plan *schema.Plan) gaps.Finder {
	return gaps.Finder{Ledger: p.Ledger, Kafka: p.Kafka, Plan: plan}
}

// TrimInterval is how often the raw topics are trimmed, and how much time one of their segments spans.
func (p *Pipeline) TrimInterval() time.Duration { return max(time.Second, p.Config.RawGrace/4) }

// TrimRaw removes the raw records that have been masked and are older than the
// grace, and returns how many those were.
func (p *Pipeline) TrimRaw(ctx context.Context) (int64, error) {
	plan, _, err := p.Ledger.Current(ctx)
	if err != nil {
		return 0, err
	}
	return p.Kafka.TrimConsumed(ctx, plan.RawTopics(), time.Now().Add(-p.Config.RawGrace), p.Trimmer())
}

// Observe records what status could not tell from one look: when the stream last
// moved, and records that have expired unread.
func (p *Pipeline) Observe(ctx context.Context, state ledger.State) error {
	place, err := p.Feed.Place(ctx, state.Stream)
	if err != nil {
		return err
	}
	if place.Lost == nil {
		if err := p.Ledger.SlotSeenAt(ctx, place.Confirmed, place.Idle); err != nil {
			return err
		}
	}
	plan, err := p.Ledger.Plan(ctx, state.PlanVersion)
	if err != nil {
		return err
	}
	return p.Gaps(plan).RecordExpired(ctx)
}
