package starter

import (
	"context"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/workflowservice/v1"
)

// Supervision is what Temporal knows of the Pipeline workflow.
type Supervision struct {
	Running bool `json:"running"`
	Paused  bool `json:"paused"`
	// Members are its anonymizers, sinks and watcher, and its relay if it has one.
	Members []Member `json:"members"`
}

// Member is one endless activity of the Pipeline workflow.
type Member struct {
	// Name is "anonymizer-N", "sink-N", "relay" or "watcher", or "stop-sink" while a pause takes effect.
	Name string `json:"name"`
	// Alive says that a worker runs it, and has heartbeated in the last seconds.
	Alive bool `json:"alive"`
	// Starting says that it was called for in the last seconds, and has had no time to heartbeat.
	Starting  bool      `json:"starting,omitempty"`
	Worker    string    `json:"worker,omitempty"`
	Attempt   int       `json:"attempt"`
	Heartbeat time.Time `json:"heartbeat,omitzero"`
	// Failure is why its last attempt ended.
	Failure string `json:"failure,omitempty"`
	// Offsets are those that it has committed, by topic and partition.
	Offsets map[string]map[int32]int64 `json:"offsets,omitempty"`
	// The counts are of records, since this attempt began.
	Records     int64 `json:"records"`
	Skipped     int64 `json:"skipped"`
	Quarantined int64 `json:"quarantined"`
	Suppressed  int64 `json:"suppressed"`
	// Converted counts those of Records with a value that ClickHouse cannot hold as it is.
	Converted int64 `json:"converted"`
}

// Supervision reads the Pipeline workflow's heartbeats. It needs no worker.
func (s *Starter) Supervision(ctx context.Context) (Supervision, error) {
	description, err := s.describePipeline(ctx)
	if err != nil || description == nil {
		return Supervision{}, err
	}
	return supervisionOf(description.RawResponse), nil
}

// silence is how long a member may go without a heartbeat.
const silence = 10 * time.Second

func supervisionOf(workflow *workflowservice.DescribeWorkflowExecutionResponse) Supervision {
	supervision, members := Supervision{Running: true}, workflow.GetPendingActivities()
	for _, pending := range members {
		a := activityOf(pending)
		supervision.Members = append(supervision.Members, Member{
			Name: pending.GetActivityId(), Worker: pending.GetLastWorkerIdentity(), Attempt: int(pending.GetAttempt()),
			Alive:     a.running && time.Since(a.heartbeat) < silence && !a.heartbeat.Before(pending.GetLastStartedTime().AsTime()),
			Starting:  pending.GetAttempt() == 1 && a.heartbeat.IsZero() && time.Since(pending.GetScheduledTime().AsTime()) < silence,
			Heartbeat: a.heartbeat, Failure: a.failure, Offsets: a.report.Offsets,
			Records: a.report.Records, Skipped: a.report.Skipped, Quarantined: a.report.Quarantined, Suppressed: a.report.Suppressed,
			Converted: a.report.Converted,
		})
		// The watcher alone stays while the consumers are paused. It is also the last to stop when a run ends.
		supervision.Paused = len(members) == 1 && !a.stopping
	}
	if len(members) == 0 {
		// A run has none until a worker takes it up.
		waited := time.Since(workflow.GetPendingWorkflowTask().GetScheduledTime().AsTime())
		supervision.Members = []Member{{Name: "watcher", Starting: waited < silence}}
	}
	slices.SortFunc(supervision.Members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	return supervision
}
