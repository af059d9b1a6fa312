package starter

import (
	"context"
	"log/slog"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/names"
)

// Options says which pipeline to reach, and where.
type Options struct {
	Pipeline string
	// Address and Namespace are Temporal's.
	Address, Namespace string
	// Logger receives the messages of Temporal's client. If it is nil they are dropped.
	Logger *slog.Logger
}

// Dial connects to Temporal, or says within seconds that it cannot.
func Dial(ctx context.Context, opts Options) (*Starter, error) {
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	c, err := client.DialContext(ctx, client.Options{
		HostPort: opts.Address, Namespace: opts.Namespace, Logger: log.NewStructuredLogger(slog.New(quietHandler{opts.Logger.Handler()})),
	})
	if err != nil {
		return nil, fault.New("check TEMPORAL_ADDRESS, and that the server is up", "reach Temporal at %s: %v", opts.Address, err)
	}
	return &Starter{client: c, pipeline: names.Pipeline(opts.Pipeline)}, nil
}
