package pipeline

import (
	"context"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/kafka"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/schema"
)

// Preflight runs Check and stores the plan, not yet in force. If digest is not
// empty, the plan must be the one that it identifies.
func (p *Pipeline) Preflight(ctx context.Context, digest string) (version int64, plan *schema.Plan, err error) {
	proposal, err := p.Check(ctx)
	if err != nil {
		return 0, nil, err
	}
	if digest != "" && digest != p.Digest(proposal.Plan) {
		return 0, nil, fault.New("give the worker and the command the same policy, salt and source",
			"the worker's policy, %s, gives another plan than the one that this command read", p.Config.Policy)
	}
	version, err = p.Ledger.SavePlan(ctx, proposal.Plan, proposal.salt)
	return version, proposal.Plan, err
}

// CreateTables creates the plan's ClickHouse tables and views, and returns how
// many tables were missing.
func (p *Pipeline) CreateTables(ctx context.Context, plan *schema.Plan) (int, error) {
	layouts, err := p.Warehouse.Layouts(ctx)
	if err != nil {
		return 0, err
	}
	need := ledger.Need{Reason: "its ClickHouse table is new"}
	for _, t := range plan.Tables {
		if layouts[t.Target] == nil {
			need.Tables = append(need.Tables, t.Name)
		}
	}
	// The need is recorded first, since a retry would find the tables there.
	if err := p.Ledger.MarkDue(ctx, need); err != nil {
		return 0, err
	}
	return len(need.Tables), p.Warehouse.CreateTables(ctx, plan)
}

// CreateTopics creates the plan's topics, and returns how many were missing.
func (p *Pipeline) CreateTopics(ctx context.Context, plan *schema.Plan) (int, error) {
	var topics []kafka.Topic
	for _, t := range plan.Tables {
		topics = append(topics, kafka.RawTopic(t.RawTopic, p.Config.Partitions), kafka.CleanTopic(t.CleanTopic, p.Config.Partitions))
	}
	for _, name := range p.Config.Name.SideTopics() {
		topics = append(topics, kafka.RawTopic(name, 1))
	}
	return p.Kafka.CreateTopics(ctx, topics)
}

// Activate puts a stored plan in force. The consumers take it up before their
// next batch.
func (p *Pipeline) Activate(ctx context.Context, version int64) error {
	state, err := p.Ledger.State(ctx)
	if err != nil || state.PlanVersion == version {
		return err
	}
	plan, err := p.Ledger.Plan(ctx, version)
	if err != nil {
		return err
	}
	due := map[string]string{}
	for _, t := range plan.Tables {
		due[t.Name] = "its first snapshot is not complete"
	}
	return p.Ledger.Activate(ctx, version, plan.Names(), due)
}
