package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/lethe-cdc/lethe/activities"
)

// TeardownInput is optional.
type TeardownInput struct {
	// DropData drops the ClickHouse tables too.
	DropData bool `json:"drop_data,omitempty"`
}

// TeardownResult says what Teardown did.
type TeardownResult struct {
	DroppedData bool `json:"dropped_data"`
}

// Teardown removes what Provision made, apart from the rows in ClickHouse and
// the ledger's records. It also cleans up after a Provision that failed half-way.
func Teardown(ctx workflow.Context, in TeardownInput) (TeardownResult, error) {
	o, err := begin(ctx)
	if err != nil {
		return TeardownResult{}, err
	}
	err = o.inTurn(func() error {
		if err := o.simpleStep("schedules", act.RemoveSchedules, activities.None{}); err != nil {
			return err
		}
		if err := o.simpleStep("pipeline", act.StopPipeline, activities.None{}); err != nil {
			return err
		}
		if err := o.simpleStep("connector, slot and publication", act.RemoveCapture, activities.None{}); err != nil {
			return err
		}
		if err := o.simpleStep("topics", act.RemoveTopics, activities.None{}); err != nil || !in.DropData {
			return err
		}
		return o.simpleStep("clickhouse tables", act.DropData, activities.None{})
	})
	return TeardownResult{DroppedData: in.DropData && err == nil}, err
}
