package cli

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lethe-cdc/lethe/anonymizer"
	"github.com/lethe-cdc/lethe/internal/pipeline"
	"github.com/lethe-cdc/lethe/starter"
	"github.com/lethe-cdc/lethe/worker"
	"github.com/lethe-cdc/lethe/workflows"
)

func (a *app) workerCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "worker",
		Short: "Run the pipeline's workflows and consumers, and serve the HTTP API",
		Long: "Run the pipeline's workflows and consumers, and serve the HTTP API.\n" +
			"Any number of workers can run. On SIGTERM one flushes and commits before it exits.",
		Args: cobra.NoArgs,
		RunE: a.withPipeline(func(ctx context.Context, p *pipeline.Pipeline) error {
			slog.SetDefault(slog.New(slog.NewJSONHandler(a.errOut, nil)))
			return a.withTemporal(ctx, slog.Default(), func(s *starter.Starter) error { return worker.Run(ctx, p, s) })
		}),
	}
}

// withPolicy is withPipeline for a command that reads the policy. A mistake in
// that is reported even when no server is set up.
func (a *app) withPolicy(work func(context.Context, *pipeline.Pipeline) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if _, err := anonymizer.LoadPolicy(a.config.Policy); err != nil {
			return err
		}
		return a.withPipeline(work)(command, args)
	}
}

func (a *app) provisionCommand() *cobra.Command {
	var consent pipeline.Consent
	command := &cobra.Command{
		Use:   "provision",
		Short: "Set the pipeline up, or apply a change, and wait until the source's rows are in ClickHouse",
		Long: "Set the pipeline up as the policy says, or apply what `lethe plan` shows, and wait until the source's rows are in ClickHouse.\n" +
			"It needs a running worker with the same policy. A second run changes nothing.",
		Args: cobra.NoArgs,
		RunE: a.withPolicy(func(ctx context.Context, p *pipeline.Pipeline) error { return a.provision(ctx, p, consent) }),
	}
	command.Flags().BoolVar(&consent.AllowExposure, "allow-exposure", false, "apply a change that reveals more than before")
	command.Flags().BoolVar(&consent.DropData, "drop-data", false, "drop the ClickHouse tables that have left the policy")
	return command
}

func (a *app) provision(ctx context.Context, p *pipeline.Pipeline, consent pipeline.Consent) error {
	proposal, err := p.Check(ctx)
	if err != nil {
		return err
	}
	for _, warning := range proposal.Warnings {
		a.warn("warning: %v", warning)
	}
	if err := consent.Check(proposal.Changes); err != nil {
		return err
	}
	err = a.runWorkflow(ctx, nil, func(s *starter.Starter) (*starter.Run, error) {
		return s.Provision(ctx, workflows.ProvisionInput{Digest: p.Digest(proposal.Plan), AllowExposure: consent.AllowExposure, DropData: consent.DropData})
	})
	if err != nil {
		return err
	}
	var views []string
	for _, t := range proposal.Plan.Tables {
		views = append(views, proposal.Plan.Pipeline+"."+t.View())
	}
	a.say("Pipeline %s is provisioned. In ClickHouse, query %s.", p.Config.Name, strings.Join(views, ", "))
	return nil
}

func (a *app) backfillCommand() *cobra.Command {
	var in workflows.BackfillInput
	command := &cobra.Command{
		Use:     "backfill",
		Short:   "Snapshot tables again, while their rows stay readable",
		Example: "  lethe backfill\n  lethe backfill --table orders",
		Args:    cobra.NoArgs,
		RunE: a.withPipeline(func(ctx context.Context, _ *pipeline.Pipeline) error {
			var summary workflows.SnapshotSummary
			err := a.runWorkflow(ctx, &summary, func(s *starter.Starter) (*starter.Run, error) { return s.Backfill(ctx, in) })
			if err == nil {
				a.say("Backfilled %s: %s rows read, %s deleted.", strings.Join(summary.Tables, ", "), humanize.Comma(summary.Rows), humanize.Comma(summary.Deleted))
			}
			return err
		}),
	}
	command.Flags().StringArrayVar(&in.Tables, "table", nil, "backfill only this table; may be repeated")
	return command
}

func (a *app) teardownCommand() *cobra.Command {
	var in workflows.TeardownInput
	var yes bool
	command := &cobra.Command{
		Use:   "teardown",
		Short: "Remove the pipeline's connector, slot, publication and topics",
		Args:  cobra.NoArgs,
		RunE: a.withPipeline(func(ctx context.Context, p *pipeline.Pipeline) error {
			data := "Its ClickHouse tables are kept."
			if in.DropData {
				data = "Its ClickHouse tables are dropped too."
			}
			if !yes {
				question := fmt.Sprintf("Remove the connector, slot, publication and topics of pipeline %s? %s", p.Config.Name, data)
				if err := a.confirm(ctx, question, "--yes"); err != nil {
					return err
				}
			}
			err := a.runWorkflow(ctx, nil, func(s *starter.Starter) (*starter.Run, error) { return s.Teardown(ctx, in) })
			if err == nil {
				a.say("Pipeline %s is torn down. %s", p.Config.Name, data)
			} else if ctx.Err() != nil {
				a.warn("The teardown is not complete, and a slot that is left holds WAL. Run it again.")
			}
			return err
		}),
	}
	command.Flags().BoolVar(&in.DropData, "drop-data", false, "drop the ClickHouse tables too")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return command
}

func (a *app) pauseCommand() *cobra.Command {
	return a.signalCommand("pause", "Stop masking and inserting; changes wait in the raw topics", "paused", (*starter.Starter).Pause)
}

func (a *app) resumeCommand() *cobra.Command {
	return a.signalCommand("resume", "Go on after a pause", "running", (*starter.Starter).Resume)
}

func (a *app) signalCommand(name, short, state string, send func(*starter.Starter, context.Context) error) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: a.withPipeline(func(ctx context.Context, p *pipeline.Pipeline) error {
			err := a.withTemporal(ctx, nil, func(s *starter.Starter) error { return send(s, ctx) })
			if err == nil {
				a.say("Pipeline %s is %s.", p.Config.Name, state)
			}
			return err
		}),
	}
}
