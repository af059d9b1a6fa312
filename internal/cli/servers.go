package cli

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/pipeline"
	"github.com/lethe-cdc/lethe/internal/source"
	"github.com/lethe-cdc/lethe/starter"
)

// withPipeline makes a command's body out of work that needs the servers.
func (a *app) withPipeline(work func(context.Context, *pipeline.Pipeline) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, _ []string) error {
		p, err := pipeline.Open(&a.config)
		if err != nil {
			return err
		}
		defer p.Close()
		return work(command.Context(), p)
	}
}

// withTemporal runs work on a connection to Temporal.
func (a *app) withTemporal(ctx context.Context, logger *slog.Logger, work func(*starter.Starter) error) error {
	tlsConfig, err := a.config.TemporalTLSConfig()
	if err != nil {
		return err
	}
	s, err := starter.Dial(ctx, starter.Options{
		Pipeline: string(a.config.Name), Address: a.config.TemporalAddress, Namespace: a.config.TemporalNamespace, Logger: logger,
		TLS: tlsConfig, APIKey: a.config.TemporalAPIKey,
	})
	if err != nil {
		return err
	}
	defer s.Close()
	return work(s)
}

// openSource is for a command that needs no other server, and so no other setting.
func (a *app) openSource() (source.Source, error) {
	if a.config.SourceURL == "" {
		return nil, fault.New("set it, or pass --source-url", "LETHE_SOURCE_URL is not set")
	}
	return pipeline.OpenSource(&a.config)
}
