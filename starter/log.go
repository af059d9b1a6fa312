package starter

import (
	"context"
	"errors"
	"log/slog"

	"go.temporal.io/sdk/temporal"
)

// quietHandler drops the errors that Temporal's SDK logs for a cancellation,
// which is how every pause and teardown stops a consumer.
type quietHandler struct{ slog.Handler }

func (h quietHandler) Handle(ctx context.Context, r slog.Record) error {
	cancelled := false
	r.Attrs(func(attr slog.Attr) bool {
		err, _ := attr.Value.Any().(error)
		cancelled = errors.Is(err, context.Canceled) || temporal.IsCanceledError(err)
		return !cancelled
	})
	if cancelled {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

func (h quietHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return quietHandler{h.Handler.WithAttrs(attrs)}
}
