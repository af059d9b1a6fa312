package workflows

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
	"go.temporal.io/sdk/workflow"

	"github.com/lethe-cdc/lethe/activities"
	"github.com/lethe-cdc/lethe/internal/pipeline"
)

// ProvisionInput is optional. The policy and the settings are the worker's.
type ProvisionInput struct {
	// Digest identifies the plan that the caller has checked. If it is given,
	// Provision refuses any other.
	Digest string `json:"digest,omitempty"`
	// AllowExposure lets a change through that reveals more than before.
	AllowExposure bool `json:"allow_exposure,omitempty"`
	// DropData lets it drop the ClickHouse tables that have left the policy.
	DropData bool `json:"drop_data,omitempty"`
}

// ProvisionResult says what Provision did.
type ProvisionResult struct {
	Tables   int             `json:"tables"`
	Snapshot SnapshotSummary `json:"snapshot"`
}

// Provision sets a pipeline up, or brings it up to date with the policy and the
// source's schema, and returns when the source's rows are in ClickHouse. On a
// pipeline that is up to date, it changes nothing.
func Provision(ctx workflow.Context, in ProvisionInput) (ProvisionResult, error) {
	o, err := begin(ctx)
	if err != nil {
		return ProvisionResult{}, err
	}
	p := &provision{operation: o}
	err = o.inTurn(func() error { return p.run(in) })
	return p.result, err
}

type provision struct {
	*operation
	plan   activities.StoredPlan
	result ProvisionResult
}

func (p *provision) run(in ProvisionInput) error {
	err := p.step("preflight", func() (string, error) {
		consent := pipeline.Consent{AllowExposure: in.AllowExposure, DropData: in.DropData}
		err := p.call(act.Preflight, activities.PreflightInput{Digest: in.Digest, Consent: consent}, &p.plan)
		return english.Plural(p.plan.Tables, "table", ""), err
	})
	if err != nil {
		return err
	}
	p.result.Tables = p.plan.Tables
	initSource := "pg-init"
	if p.plan.MySQL {
		initSource = "mysql-init"
	}
	if err := p.create(initSource, act.InitSource, p.plan, "statement", "run"); err != nil {
		return err
	}
	if err := p.create("ch-init", act.InitClickHouse, p.plan, "table", "created"); err != nil {
		return err
	}
	if err := p.create("topics", act.CreateTopics, p.plan, "topic", "created"); err != nil {
		return err
	}
	p.result.Snapshot, err = p.snapshot(pipeline.Scope{Due: true}, func() error {
		if err := p.call(act.ActivatePlan, p.plan, nil); err != nil {
			return err
		}
		// The consumers start before the connector, so that they keep up with its snapshot.
		return p.simpleStep("pipeline", act.StartPipeline, activities.None{})
	})
	if err != nil {
		return err
	}
	return p.create("schedules", act.SetSchedules, activities.None{}, "schedule", "set")
}

func (p *provision) create(name string, activity, input any, noun, verb string) error {
	return p.step(name, func() (string, error) {
		var changed activities.Changed
		if err := p.call(activity, input, &changed); err != nil || changed.Count == 0 {
			return "unchanged", err
		}
		return fmt.Sprintf("%s %s", english.Plural(changed.Count, noun, ""), verb), nil
	})
}
