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
	"github.com/lethe-cdc/lethe/internal/forget"
	"github.com/lethe-cdc/lethe/internal/kafka"
	"github.com/lethe-cdc/lethe/internal/ledger"
	"github.com/lethe-cdc/lethe/internal/pipeline"
	"github.com/lethe-cdc/lethe/internal/postgres"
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
	Slot      *postgres.Slot     `json:"slot"`
	starter.Supervision
	Tables     []Table                  `json:"tables"`
	Quarantine []ledger.QuarantineGroup `json:"quarantine"`
	Forgetting Forgetting               `json:"forgetting"`
	Problems   fault.List               `json:"problems"`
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
	RawLag      int64 `json:"raw_lag"`
	CleanLag    int64 `json:"clean_lag"`
	Quarantined int64 `json:"quarantined"`
	// Withheld lists the source's columns that the plan does not know.
	Withheld []string `json:"withheld,omitempty"`
	// Due says why the table needs a backfill, if it does.
	Due string `json:"due,omitempty"`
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
		Pipeline: plan.Pipeline, Epoch: state.Epoch, Operation: state.Holder.Kind, Problems: fault.List{},
	}}
	for _, t := range plan.Tables {
		r.report.Tables = append(r.report.Tables, Table{Name: t.Name})
	}
	// Each look writes to its own fields of the report.
	looks := []struct {
		server string
		look   func(context.Context, *fault.List) error
	}{
		{"the source", r.source}, {"Kafka Connect", r.connector}, {"Kafka", r.lag},
		{"ClickHouse", r.clickHouse}, {"Temporal", r.supervision}, {"the ledger", r.ledger}, {"the ledger", r.forgetting},
	}
	found := make([]fault.List, len(looks))
	var running sync.WaitGroup
	for i, l := range looks {
		running.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, lookTimeout)
			defer cancel()
			err := l.look(ctx, &found[i])
			found[i].Include(err, "check that "+l.server+" is up")
		})
	}
	running.Wait()
	r.report.Problems = append(r.report.Problems, slices.Concat(found...)...)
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

const backfill = "run `lethe backfill`"

func (r *reader) source(ctx context.Context, problems *fault.List) error {
	slots, err := r.Source.Slots(ctx)
	if err != nil {
		return err
	}
	slot, exists := slots[r.state.Stream]
	if exists {
		r.report.Slot = &slot
	}
	if (!exists || slot.Lost) && r.state.Stream != 0 && !r.loading() {
		problems.Add(backfill, "the replication slot %s is lost, and with it the changes since", r.Config.Name.Slot(r.state.Stream))
	}
	catalog, err := r.Source.Catalog(ctx)
	if err != nil {
		return err
	}
	for i, t := range r.plan.Tables {
		if source := catalog.Table(t.Name); source != nil {
			for _, c := range source.Columns {
				if t.Column(c.Name) == nil {
					r.report.Tables[i].Withheld = append(r.report.Tables[i].Withheld, c.Name)
				}
			}
		}
	}
	return nil
}

func (r *reader) connector(ctx context.Context, problems *fault.List) error {
	if r.state.Stream == 0 {
		if !r.loading() {
			problems.Add("run `lethe provision`", "the pipeline has no connector")
		}
		return nil
	}
	status, err := r.Connect.Status(ctx, r.Config.Name.Connector(r.state.Stream))
	if err != nil {
		return err
	}
	r.report.Connector = &status
	if status.State == connectors.Running || r.loading() {
		return nil
	}
	if err := status.Err(); err != nil {
		return err
	}
	problems.Add("if that lasts, run `lethe provision`", "connector %s is %s", status.Name, status.State)
	return nil
}

func (r *reader) lag(ctx context.Context, problems *fault.List) error {
	behind := func(group string, topics []string) (ends, position kafka.Offsets, err error) {
		if position, err = r.Kafka.Position(ctx, group, topics...); err == nil {
			ends, err = r.Kafka.EndOffsets(ctx, topics...)
		}
		for _, topic := range topics {
			if err == nil && ends[topic] == nil {
				problems.Add("run `lethe provision`", "topic %s is missing", topic)
			}
		}
		return ends, position, err
	}
	rawEnds, anonymized, err := behind(r.Config.Name.AnonymizerGroup(), r.plan.RawTopics())
	if err != nil {
		return err
	}
	cleanEnds, stored, err := behind(r.Config.Name.SinkGroup(), r.plan.CleanTopics())
	for i, t := range r.plan.Tables {
		r.report.Tables[i].RawLag = rawEnds.Beyond(anonymized, t.RawTopic)
		r.report.Tables[i].CleanLag = cleanEnds.Beyond(stored, t.CleanTopic)
	}
	return err
}

func (r *reader) clickHouse(ctx context.Context, problems *fault.List) error {
	layouts, err := r.Warehouse.Layouts(ctx)
	for _, t := range r.plan.Tables {
		if err == nil && layouts[t.Target] == nil {
			problems.Add("run `lethe provision`", "ClickHouse has no table %s.%s", r.plan.Pipeline, t.Target)
		}
	}
	return err
}

func (r *reader) supervision(ctx context.Context, problems *fault.List) (err error) {
	if r.report.Supervision, err = r.temporal(ctx); err != nil {
		return err
	}
	if !r.report.Running && !r.loading() {
		problems.Add("run `lethe provision`", "the Pipeline workflow is not running")
	}
	for _, m := range r.report.Members {
		switch {
		case m.Alive:
		case m.Failure != "":
			problems.Add("it starts again by itself while a `lethe worker` runs", "%s is not running: %s", m.Name, m.Failure)
		default:
			problems.Add("check that `lethe worker` is running", "%s is not running", m.Name)
		}
	}
	return nil
}

func (r *reader) ledger(ctx context.Context, problems *fault.List) error {
	snapshots, err := r.Ledger.Snapshots(ctx)
	if err != nil {
		return err
	}
	if r.report.Quarantine, err = r.Ledger.QuarantineSummary(ctx); err != nil {
		return err
	}
	for i, t := range r.plan.Tables {
		table := &r.report.Tables[i]
		for _, group := range r.report.Quarantine {
			if group.Table == t.Name {
				table.Quarantined += group.Count
			}
		}
		remedy := "run `lethe backfill --table " + t.Name + "`"
		if table.Quarantined > 0 {
			problems.Add("mend the cause, then "+remedy, "table %s has %d quarantined records, which ClickHouse lacks", t.Name, table.Quarantined)
		}
		if table.Due = snapshots[t.Name].Due; table.Due != "" && !r.loading() {
			problems.Add(remedy, "table %s needs a snapshot, because %s", t.Name, table.Due)
		}
	}
	return nil
}

// slowRequest is the age at which a pending request is a problem, whatever its reason.
const slowRequest = 24 * time.Hour

func (r *reader) forgetting(ctx context.Context, problems *fault.List) error {
	backlog, err := r.Ledger.Backlog(ctx)
	if err != nil || backlog.Open == 0 {
		return err
	}
	deadline := forget.Deadline(*backlog.Oldest)
	r.report.Forgetting = Forgetting{Pending: backlog.Open, Oldest: backlog.Oldest, Deadline: &deadline, Reason: backlog.Reason}
	if backlog.Blocked > 0 || time.Since(*backlog.Oldest) > slowRequest {
		problems.Add("see `lethe requests --pending`", "a request to forget is held up, and the oldest is due on %s: %s", deadline.Format(time.DateOnly), backlog.Reason)
	}
	return nil
}
