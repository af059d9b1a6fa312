package forget

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/receipt"
)

// Pending is the state of every open request. A closed one has its stage as its state.
const Pending = "pending"

// Request is a request as anyone may see it. It names nobody.
type Request struct {
	ID    string `json:"id"`
	State string `json:"state" enum:"pending,done,no_match,ambiguous,lifted" doc:"Only done means that someone was erased, and has a receipt."`
	Step  string `json:"step,omitempty" doc:"What is being done for a pending request."`
	// Reason is why it is pending, or why it closed with no erasure.
	Reason       string     `json:"reason,omitempty"`
	Table        string     `json:"table"`
	By           string     `json:"by,omitempty"`
	DeleteSource bool       `json:"delete_source"`
	RequestedBy  string     `json:"requested_by"`
	RequestedAt  time.Time  `json:"requested_at"`
	Deadline     time.Time  `json:"deadline" doc:"One month after the request."`
	ClosedAt     *time.Time `json:"closed_at,omitempty"`
}

// StatusOf returns what may be shown of a request.
func StatusOf(r ledger.Request) Request {
	s := Request{
		ID: r.ID, State: string(r.Stage), Step: r.Step, Reason: cmp.Or(r.Refusal, r.Reason), Table: r.Identifier.Table, By: r.Identifier.Column,
		DeleteSource: r.DeleteSource, RequestedBy: r.RequestedBy, RequestedAt: stamp(r.CreatedAt), Deadline: Deadline(r.CreatedAt),
	}
	if r.ClosedAt != nil {
		s.ClosedAt = new(stamp(*r.ClosedAt))
		return s
	}
	s.State = Pending
	switch r.Stage {
	case ledger.Received:
		s.Step = "queued"
	case ledger.Blocked:
		s.Step = "source"
	}
	return s
}

// Deadline returns the same day of the next month, or that month's last day if it is shorter.
func Deadline(requested time.Time) time.Time {
	requested = stamp(requested)
	deadline := requested.AddDate(0, 1, 0)
	if deadline.Day() != requested.Day() {
		return deadline.AddDate(0, 0, -deadline.Day())
	}
	return deadline
}

// Statuses returns what may be shown of requests.
func Statuses(requests []ledger.Request) []Request {
	statuses := make([]Request, len(requests))
	for i, r := range requests {
		statuses[i] = StatusOf(r)
	}
	return statuses
}

// ErrNoRequest does not repeat the id, which may be a person's identifier given by mistake.
var ErrNoRequest = fault.New("give the id that was returned when it was made", "there is no such request")

// Lookup returns the request with an id.
func Lookup(ctx context.Context, l *ledger.Ledger, id string) (Request, error) {
	parsed, err := uuid.Parse(id)
	if err != nil {
		return Request{}, ErrNoRequest
	}
	requests, err := l.Requests(ctx, parsed.String())
	if err != nil || len(requests) == 0 {
		return Request{}, cmp.Or(err, error(ErrNoRequest))
	}
	return StatusOf(requests[0]), nil
}

// ReceiptOf returns the receipt of a request, or says why it has none.
func ReceiptOf(ctx context.Context, l *ledger.Ledger, id string) (*receipt.Signed, error) {
	status, err := Lookup(ctx, l, id)
	if err != nil {
		return nil, err
	}
	if status.State != string(ledger.Done) {
		return nil, fault.New(status.Reason, "request %s has no receipt: its state is %s", status.ID, status.State)
	}
	return l.Receipt(ctx, status.ID)
}
