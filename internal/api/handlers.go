package api

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/google/uuid"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/forget"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/pipeline"
	"github.com/lethe-cdc/lethe/internal/receipt"
	"github.com/lethe-cdc/lethe/internal/status"
	"github.com/lethe-cdc/lethe/starter"
)

const (
	maxBodyBytes   = 16 << 10
	requestTimeout = 2 * time.Minute
)

type handlers struct {
	*pipeline.Pipeline
	starter *starter.Starter
}

func (h *handlers) register(api huma.API) {
	route(api, "POST", "/v1/forget", "forget", "Ask for a person to be forgotten", http.StatusAccepted, h.forget)
	route(api, "GET", "/v1/forget", "list-requests", "List requests, newest first", http.StatusOK, h.list)
	route(api, "GET", "/v1/forget/{id}", "get-request", "Read a request", http.StatusOK, h.request)
	route(api, "GET", "/v1/forget/{id}/receipt", "get-receipt", "Read a request's signed receipt", http.StatusOK, h.receipt)
	route(api, "POST", "/v1/export", "export", "Export all that Lethe holds on a person", http.StatusOK, h.export)
	route(api, "GET", "/v1/status", "status", "Read the pipeline's health", http.StatusOK, h.status)

	// The receipt is served as the bytes that were signed, so its form is added by hand.
	schemas := api.OpenAPI().Components.Schemas
	schemas.Map()["Signed"].Properties["receipt"] = schemas.Schema(reflect.TypeFor[receipt.Receipt](), true, "")
}

// route registers a handler, and turns its errors into problems.
func route[I, O any](api huma.API, method, path, id, summary string, success int, handle func(context.Context, *I) (*O, error)) {
	operation := huma.Operation{Method: method, Path: path, OperationID: id, Summary: summary, DefaultStatus: success, MaxBodyBytes: maxBodyBytes}
	huma.Register(api, operation, func(ctx context.Context, in *I) (*O, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		out, err := handle(ctx, in)
		switch _, decided := errors.AsType[huma.StatusError](err); {
		case err == nil || decided:
			return out, err
		case errors.Is(err, forget.ErrNobody):
			return nil, huma.Error404NotFound(err.Error())
		case errors.Is(err, ledger.ErrKeyReused):
			return nil, huma.Error422UnprocessableEntity(ledger.ErrKeyReused.Error() + "; use a new one")
		case fault.Permanent(err):
			return nil, huma.Error409Conflict(err.Error())
		}
		return nil, huma.Error503ServiceUnavailable(err.Error() + "; try again")
	})
}

type reply[T any] struct{ Body T }

// Person names a person.
type Person struct {
	Subject string            `json:"subject,omitempty" doc:"The person's key. Give this or by."`
	By      map[string]string `json:"by,omitempty" doc:"One COLUMN or TABLE.COLUMN, and its value."`
	Table   string            `json:"table,omitempty" doc:"The table of people, if the policy has several."`
}

func (h *handlers) identify(ctx context.Context, p Person) (*forget.Service, ledger.Identifier, error) {
	service, err := forget.Open(ctx, h.Pipeline)
	if err != nil {
		return nil, ledger.Identifier{}, err
	}
	id, err := service.Identify(p.Table, p.Subject, p.By)
	if err != nil {
		return nil, id, huma.Error422UnprocessableEntity(err.Error())
	}
	return service, id, nil
}

// ForgetRequest asks for a person to be forgotten.
type ForgetRequest struct {
	Person
	DeleteSource bool `json:"delete_source,omitempty" doc:"Delete the person's rows in the source too."`
	AllMatches   bool `json:"all_matches,omitempty" doc:"Erase everyone whom the identifier matches, if they are several."`
}

type forgetInput struct {
	IdempotencyKey string `header:"Idempotency-Key" maxLength:"255" doc:"A repeat with the same key returns the first request."`
	Body           ForgetRequest
}

type accepted struct {
	Location string `header:"Location"`
	Body     forget.Request
}

func (h *handlers) forget(ctx context.Context, in *forgetInput) (*accepted, error) {
	_, id, err := h.identify(ctx, in.Body.Person)
	if err != nil {
		return nil, err
	}
	ids, err := h.Ledger.Submit(ctx, []ledger.Submission{{
		Identifier: id, DeleteSource: in.Body.DeleteSource, AllMatches: in.Body.AllMatches,
		RequestedBy: caller(ctx), IdempotencyKey: in.IdempotencyKey,
	}})
	if err != nil {
		return nil, err
	}
	if err := h.starter.StartForget(ctx); err != nil {
		slog.Warn("a request is recorded, and the watcher will start it", "request", ids[0], "error", err.Error())
	}
	request, err := h.request(ctx, &requestID{ids[0]})
	if err != nil {
		return nil, err
	}
	return &accepted{Location: "/v1/forget/" + ids[0], Body: request.Body}, nil
}

type listInput struct {
	Pending bool   `query:"pending" doc:"List only pending requests."`
	Before  string `query:"before" doc:"The next of the page before."`
	Limit   int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
}

// Page is some of the requests.
type Page struct {
	Requests []forget.Request `json:"requests"`
	Next     string           `json:"next,omitempty" doc:"Pass this as before, for the next page."`
}

func (h *handlers) list(ctx context.Context, in *listInput) (*reply[Page], error) {
	if _, err := uuid.Parse(in.Before); in.Before != "" && (err != nil || len(in.Before) != 36) {
		return nil, huma.Error422UnprocessableEntity("before must be the next of an earlier page")
	}
	requests, err := h.Ledger.ListRequests(ctx, ledger.RequestPage{OpenOnly: in.Pending, Before: in.Before, Limit: in.Limit})
	page := Page{Requests: forget.Statuses(requests)}
	if len(requests) == in.Limit {
		page.Next = requests[in.Limit-1].ID
	}
	return &reply[Page]{page}, err
}

type requestID struct {
	ID string `path:"id"`
}

func (h *handlers) request(ctx context.Context, in *requestID) (*reply[forget.Request], error) {
	request, err := forget.Lookup(ctx, h.Ledger, in.ID)
	if errors.Is(err, forget.ErrNoRequest) {
		return nil, huma.Error404NotFound(err.Error())
	}
	return &reply[forget.Request]{request}, err
}

func (h *handlers) receipt(ctx context.Context, in *requestID) (*reply[*receipt.Signed], error) {
	signed, err := forget.ReceiptOf(ctx, h.Ledger, in.ID)
	if errors.Is(err, forget.ErrNoRequest) {
		return nil, huma.Error404NotFound(err.Error())
	}
	return &reply[*receipt.Signed]{signed}, err
}

func (h *handlers) export(ctx context.Context, in *struct{ Body Person }) (*reply[*forget.Export], error) {
	service, id, err := h.identify(ctx, in.Body)
	if err != nil {
		return nil, err
	}
	export, err := service.Export(ctx, id, caller(ctx))
	return &reply[*forget.Export]{export}, err
}

func (h *handlers) status(ctx context.Context, _ *struct{}) (*reply[*status.Report], error) {
	report, err := status.Read(ctx, h.Pipeline, h.starter.Supervision)
	return &reply[*status.Report]{report}, err
}
