package pipeline

import (
	"context"

	"github.com/lethe-cdc/lethe/connectors"
)

// Settle leaves the pipeline with exactly one stream, the one that
// the ledger names, or with none if it names none. It ends every operation that
// touches connectors, however that went.
//
// If a snapshot took an epoch and did not take over, the old connector resumes
// under a higher one. It then repeats every change since it stopped, and so
// overtakes whatever the snapshot wrote.
func (p *Pipeline) Settle(ctx context.Context) error {
	state, err := p.Ledger.State(ctx)
	if err != nil {
		return err
	}
	intact, err := p.Feed.Intact(ctx, state.Stream)
	if err != nil {
		return err
	}
	if !intact {
		// A connector without its place in the log would take a new one, and hide the gap.
		return p.Feed.Remove(ctx, 0)
	}
	if err := p.Feed.Remove(ctx, state.Stream); err != nil {
		return err
	}
	plan, err := p.Ledger.Plan(ctx, state.PlanVersion)
	if err != nil {
		return err
	}
	if state.StreamEpoch < state.Epoch {
		if state.StreamEpoch, err = p.Ledger.RaiseEpoch(ctx, 0); err != nil {
			return err
		}
		if err := p.Ledger.SetStream(ctx, state.Stream, state.StreamEpoch); err != nil {
			return err
		}
	}
	return p.Feed.Resume(ctx, connectors.Streaming(plan.Pipeline, plan.Tables, state.Stream, state.StreamEpoch))
}
