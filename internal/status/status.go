// Package status looks at every part of a pipeline, and says what is wrong and
// what to do about it. The JSON of a Report is part of Lethe's interface.
package status

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lethe-cdc/lethe/connectors"
	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/pipeline"
	"github.com/lethe-cdc/lethe/internal/source"
	"github.com/lethe-cdc/lethe/schema"
	"github.com/lethe-cdc/lethe/starter"
)

// Report is the state of a pipeline.
type Report struct {
	Pipeline string `json:"pipeline"`
	// Healthy says that there are no problems.
	Healthy bool `json:"healthy"`
	Epoch   int  `json:"epoch"`
	// Operation is the workflow that is changing the pipeline now, if any.
	Operation string             `json:"operation,omitempty"`
	Connector *connectors.Status `json:"connector"`
	Slot      *source.Slot       `json:"slot"`
	Binlog    *source.Binlog     `json:"binlog,omitempty"`
	starter.Supervision
	Tables     []Table                  `json:"tables"`
	Quarantine []ledger.QuarantineGroup `json:"quarantine"`
	Forgetting Forgetting               `json:"forgetting"`
	Problems   Findings                 `json:"problems"`
}

// Forgetting is the state of the requests to forget.
type Forgetting struct {
	Pending int `json:"pending"`
	// Oldest is when the oldest pending request was made, and Deadline when it is due.
	Oldest   *time.Time `json:"oldest,omitempty"`
	Deadline *time.Time `json:"deadline,omitempty"`
	// Reason is what they wait for.
	Reason string `json:"reason,omitempty"`
}

// Table is the state of one table.
type Table struct {
	Name string `json:"name"`
	// RawLag and CleanLag count the offsets that the anonymizer and the sink have yet to commit.
	RawLag   int64 `json:"raw_lag"`
	CleanLag int64 `json:"clean_lag"`
	// LagSeconds is how long ago the source committed the oldest change that waits in Kafka.
	LagSeconds  float64 `json:"lag_seconds"`
	Quarantined int64   `json:"quarantined"`
	// Withheld lists the source's columns that the plan does not know.
	Withheld []string `json:"withheld,omitempty"`
	// Due says why the table needs a backfill, if it does.
	Due string `json:"due,omitempty"`
}

// Code says what kind of problem a finding is. docs/operations.md has an entry for each.
type Code string

// The codes.
const (
	ServerDown        Code = "server_down"
	NotRunning        Code = "not_running"
	ConnectorFailed   Code = "connector_failed"
	ConnectorStalled  Code = "connector_stalled"
	SlotLost          Code = "slot_lost"
	BinlogPurged      Code = "binlog_purged"
	BackfillNeeded    Code = "backfill_needed"
	SchemaChanged     Code = "schema_changed"
	SinkFailed        Code = "sink_failed"
	Quarantine        Code = "quarantine"
	VerifyDiffers     Code = "verify_differs"
	ForgetHeldUp      Code = "forget_held_up"
	CompactionStalled Code = "compaction_stalled"
)

// Codes lists every code.
var Codes = []Code{
	ServerDown, NotRunning, ConnectorFailed, ConnectorStalled, SlotLost, BinlogPurged, BackfillNeeded, SchemaChanged, SinkFailed, Quarantine, VerifyDiffers, ForgetHeldUp, CompactionStalled,
}

// Finding is one problem.
type Finding struct {
	Code Code `json:"code"`
	fault.Problem
}

// Findings are a report's problems.
type Findings []Finding

func (f *Findings) add(code Code, remedy, format string, args ...any) {
	*f = append(*f, Finding{code, *fault.New(remedy, format, args...)})
}

func (f *Findings) include(code Code, err error, remedy string) {
	var list fault.List
	list.Include(err, remedy)
	for _, problem := range list {
		*f = append(*f, Finding{code, *problem})
	}
}

// Lines returns each finding as a sentence.
func (f Findings) Lines() (lines []string) {
	for _, finding := range f {
		lines = append(lines, finding.Error())
	}
	return lines
}

const lookTimeout = 5 * time.Second

// Temporal is how the report reaches Temporal, which may be down.
type Temporal func(context.Context) (starter.Supervision, error)

// Read looks at all the servers at once. One that does not answer within seconds
// is a problem in the report, and the rest is still filled in. It fails only if
// the ledger has no plan to give.
func Read(ctx context.Context, p *pipeline.Pipeline, temporal Temporal) (*Report, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*lookTimeout)
	defer cancel()
	plan, state, err := p.Ledger.Current(ctx)
	if err != nil {
		return nil, err
	}
	r := &reader{Pipeline: p, plan: plan, state: state, temporal: temporal, report: &Report{
		Pipeline: plan.Pipeline, Epoch: state.Epoch, Operation: state.Holder.Kind,
	}}
	for _, t := range plan.Tables {
		r.report.Tables = append(r.report.Tables, Table{Name: t.Name})
	}
	// Each look writes to its own fields of the report.
	looks := []struct {
		server string
		look   func(context.Context, *Findings) error
	}{
		{"the source", r.source}, {"Kafka Connect", r.connector}, {"Kafka", r.topics},
		{"ClickHouse", r.clickHouse}, {"Temporal", r.supervision}, {"the ledger", r.tables}, {"the ledger", r.forgetting},
		{"the sink", r.sink}, {"the schema registry", r.registry},
	}
	found := make([]Findings, len(looks))
	var running sync.WaitGroup
	for i, l := range looks {
		running.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, lookTimeout)
			defer cancel()
			err := l.look(ctx, &found[i])
			found[i].include(ServerDown, err, "check that "+l.server+" is up")
		})
	}
	running.Wait()
	r.report.Problems = append(Findings{}, slices.Compact(slices.Concat(found...))...)
	r.report.Healthy = len(r.report.Problems) == 0
	return r.report, nil
}

type reader struct {
	*pipeline.Pipeline
	plan     *schema.Plan
	state    ledger.State
	temporal Temporal
	report   *Report
}

// loading reports whether a workflow is at work on the connector, and so
// whether its being stopped or missing is as it should be.
func (r *reader) loading() bool {
	return r.state.Holder.Kind == "Provision" || r.state.Holder.Kind == "Backfill"
}
