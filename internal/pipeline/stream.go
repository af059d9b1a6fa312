package pipeline

import (
	"context"

	"github.com/lethe-cdc/lethe/connectors"
	"github.com/lethe-cdc/lethe/internal/progress"
)

// Settle leaves the pipeline with exactly one connector and one slot, those that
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
	intact, err := p.streamIntact(ctx, state.Stream)
	if err != nil {
		return err
	}
	if !intact {
		// A connector without its slot would make a new one, and hide the gap.
		return p.removeStreams(ctx, 0)
	}
	if err := p.removeStreams(ctx, state.Stream); err != nil {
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
	config := p.ConnectorConfig(plan.Tables, state.Stream, state.StreamEpoch)
	if _, err := p.Connect.Apply(ctx, config); err != nil {
		return err
	}
	if err := p.Connect.Resume(ctx, config["name"]); err != nil {
		return err
	}
	return progress.Until(ctx, func() (bool, error) {
		progress.Note(ctx, "waiting for connector %s to run", config["name"])
		status, err := p.Connect.Status(ctx, config["name"])
		// A failed task is the watcher's to restart, and status reports it.
		return status.State == connectors.Running || status.Err() != nil, err
	})
}

// streamIntact reports whether the connector of an epoch still has its place in
// the source's log.
func (p *Pipeline) streamIntact(ctx context.Context, stream int) (bool, error) {
	if stream == 0 {
		return false, nil
	}
	slots, err := p.Source.Slots(ctx)
	if slot, exists := slots[stream]; err != nil || !exists || slot.Lost {
		return false, err
	}
	status, err := p.Connect.Status(ctx, p.Config.Name.Connector(stream))
	return status.State != connectors.Missing, err
}

// stopStream stops the connector of an epoch, and waits until it has let go of its slot.
func (p *Pipeline) stopStream(ctx context.Context, stream int) error {
	if stream == 0 {
		return nil
	}
	if err := p.Connect.Stop(ctx, p.Config.Name.Connector(stream)); err != nil {
		return err
	}
	return progress.Until(ctx, func() (bool, error) {
		slots, err := p.Source.Slots(ctx)
		return !slots[stream].Active, err
	})
}

// removeStreams removes all the pipeline's connectors and slots but those of one
// epoch. A connector goes before its slot, or it would make another.
func (p *Pipeline) removeStreams(ctx context.Context, keep int) error {
	all, err := p.Connect.Names(ctx)
	if err != nil {
		return err
	}
	for _, name := range all {
		if epoch, ours := p.Config.Name.ConnectorEpoch(name); ours && epoch != keep {
			if err := p.Connect.Delete(ctx, name); err != nil {
				return err
			}
		}
	}
	return p.dropSlots(ctx, keep)
}

func (p *Pipeline) dropSlots(ctx context.Context, keep int) error {
	slots, err := p.Source.Slots(ctx)
	for epoch := range slots {
		if epoch != keep && err == nil {
			err = p.Source.DropSlot(ctx, epoch)
		}
	}
	return err
}

// RestartFailed restarts the streaming connector's task if it has failed, and
// reports whether it did. It leaves one whose slot is lost to a backfill.
func (p *Pipeline) RestartFailed(ctx context.Context, stream int) (bool, error) {
	name := p.Config.Name.Connector(stream)
	status, err := p.Connect.Status(ctx, name)
	if err != nil || status.State != connectors.Failed {
		return false, err
	}
	if intact, err := p.streamIntact(ctx, stream); err != nil || !intact {
		return false, err
	}
	return true, p.Connect.RestartFailed(ctx, name)
}
