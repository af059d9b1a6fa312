package workflows

import (
	"encoding/json"
	"time"

	"github.com/lethe-cdc/lethe/internal/forget"

	"go.temporal.io/sdk/workflow"

	"github.com/lethe-cdc/lethe/activities"
)

// ForgetInput may name a person. Temporal keeps it in its history, so Lethe's own
// callers record their request in the ledger and start Forget with no input.
type ForgetInput struct {
	// Subject is the person's key. By is one column and its value instead.
	Subject Text              `json:"subject,omitempty"`
	By      map[string]string `json:"by,omitempty"`
	// Table is the table of people, if the policy has several.
	Table        string `json:"table,omitempty"`
	DeleteSource bool   `json:"delete_source,omitempty"`
	// AllMatches confirms that everyone whom By matches is meant.
	AllMatches bool `json:"all_matches,omitempty"`
	// Request is a request in the ledger to see through, in place of a new one.
	Request string `json:"request,omitempty"`
}

// Text is a string that JSON may also give as a number.
type Text string

// UnmarshalJSON keeps a number's digits as they are written.
func (t *Text) UnmarshalJSON(raw []byte) error {
	var number json.Number
	if raw[0] != '"' && json.Unmarshal(raw, &number) == nil {
		*t = Text(number)
		return nil
	}
	return json.Unmarshal(raw, (*string)(t))
}

// ForgetResult says what Forget did.
type ForgetResult struct {
	// Request is the id of the request that the input made, and of its receipt.
	Request string `json:"request,omitempty"`
	// Receipts counts those that this run issued, for any request.
	Receipts int `json:"receipts"`
}

// forgetPause is the wait before another try at what could not be finished.
const forgetPause = 10 * time.Second

// Forget erases everyone who is waiting to be forgotten, and ends when nobody is,
// or when the request that its input made is closed. A request that cannot finish
// stays pending in the ledger with its reason, and is tried again.
func Forget(ctx workflow.Context, in ForgetInput) (result ForgetResult, err error) {
	o, err := begin(ctx)
	if err != nil {
		return result, err
	}
	request := activities.RequestID{ID: in.Request}
	if in.Subject != "" || len(in.By) > 0 {
		submission := activities.Submission{Table: in.Table, Subject: string(in.Subject), By: in.By, DeleteSource: in.DeleteSource, AllMatches: in.AllMatches}
		if err := o.call(act.SubmitRequest, submission, &request); err != nil {
			return result, err
		}
	} else if in.Request == "" && workflow.GetInfo(ctx).WorkflowExecution.ID != pipelineOf(ctx).Workflow("Forget") {
		// A mistyped key leaves the input empty, and success would be taken for an erasure.
		return result, refuse(`the input names nobody; give {"subject":"42"} or {"by":{"COLUMN":"VALUE"}}`)
	}
	result.Request = request.ID

	for failed, first := false, true; !historyFull(ctx); first = false {
		var outlook activities.Outlook
		if err := o.call(act.ReadOutlook, request, &outlook); err != nil {
			return result, err
		}
		switch closed := request.ID != "" && outlook.State != forget.Pending; {
		case outlook.State == "done" || request.ID == "" && !outlook.Work:
			return result, nil
		case closed || !outlook.Work:
			return result, refuse("request " + request.ID + " is " + outlook.State + ", with no receipt: " + outlook.Reason)
		case failed || outlook.Blocked && !first:
			if err := workflow.Sleep(ctx, forgetPause); err != nil {
				return result, err
			}
		}
		o.steps = nil
		failed = o.inTurn(func() error {
			return o.impatiently(func() error {
				issued, err := o.erase(false)
				result.Receipts += issued
				return err
			})
		}) != nil
	}
	return result, workflow.NewContinueAsNewError(ctx, Forget, ForgetInput{Request: request.ID})
}
