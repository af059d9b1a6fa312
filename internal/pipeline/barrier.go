package pipeline

import (
	"context"
	"time"

	"github.com/lethe-cdc/lethe/connectors"
	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/kafka"
	"github.com/lethe-cdc/lethe/internal/progress"
	"github.com/lethe-cdc/lethe/schema"
)

// Drain returns once everything that is in the raw topics now is in ClickHouse.
func (p *Pipeline) Drain(ctx context.Context, plan *schema.Plan) error {
	if err := p.awaitGroup(ctx, p.Config.Name.AnonymizerGroup(), plan.RawTopics()); err != nil {
		return err
	}
	return p.awaitGroup(ctx, p.Config.Name.SinkGroup(), plan.CleanTopics())
}

func (p *Pipeline) awaitGroup(ctx context.Context, group string, topics []string) error {
	ends, err := p.Kafka.EndOffsets(ctx, topics...)
	if err != nil {
		return err
	}
	return p.Kafka.AwaitGroup(ctx, group, ends)
}

// Barrier returns once every change committed in the source before the call is
// in ClickHouse, or has been suppressed, and no restart will send it again.
func (p *Pipeline) Barrier(ctx context.Context) error {
	plan, state, err := p.Ledger.Current(ctx)
	if err != nil {
		return err
	}
	if err := p.awaitDebezium(ctx, state.Stream); err != nil {
		return err
	}
	return p.Drain(ctx, plan)
}

// awaitDebezium returns once every change committed in the source before the
// call is in the raw topics, by way of the connector of an epoch.
// It gives up on one that stands still, so that the backfill which mends that can have its turn.
func (p *Pipeline) awaitDebezium(ctx context.Context, stream int) error {
	name := p.Config.Name.Connector(stream)
	return p.Source.AwaitConfirmed(ctx, stream, func(still time.Duration) error {
		status, err := p.Connect.Status(ctx, name)
		switch {
		case err != nil:
			return err
		case status.State == connectors.Stopped || status.State == connectors.Paused:
			return fault.New("run `lethe provision`", "connector %s is %s", name, status.State)
		case still > max(p.Config.StallTimeout, 30*time.Second):
			return fault.New("see `lethe status`", "connector %s has not moved its slot for %s", name, still.Round(time.Second))
		}
		return status.Err()
	})
}

// checkConnector fails if the connector of an epoch has failed or is gone.
func (p *Pipeline) checkConnector(ctx context.Context, stream int) error {
	status, err := p.Connect.Status(ctx, p.Config.Name.Connector(stream))
	if err != nil {
		return err
	}
	if status.State != connectors.Running {
		progress.Note(ctx, "connector %s is %s; if that lasts, see Kafka Connect's log", status.Name, status.State)
	}
	return status.Err()
}

// Trimmer returns who must agree before raw records are deleted.
func (p *Pipeline) Trimmer() kafka.Trimmer {
	return kafka.Trimmer{Group: p.Config.Name.AnonymizerGroup(), Segment: p.TrimInterval(), Announce: p.Ledger.RecordTrim}
}
