package workflows

import (
	"fmt"
	"strings"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/lethe-cdc/lethe/activities"
	"github.com/lethe-cdc/lethe/internal/pipeline"
)

// VerifyInput is optional. Without it, every table is verified.
type VerifyInput struct {
	Tables []string `json:"tables,omitempty"`
}

// VerifyResult says what Verify found. The keys that differ are in the ledger,
// where an erasure can reach them.
type VerifyResult struct {
	Tables []VerifiedTable `json:"tables"`
}

// VerifiedTable is the outcome for one table.
type VerifiedTable struct {
	Table string `json:"table"`
	// Rows counts the source's rows, apart from those of Forgotten people.
	Rows      int64 `json:"rows"`
	Forgotten int64 `json:"forgotten"`
	Differing int64 `json:"differing"`
	// Unsettled counts the rows that changed too often to be compared.
	Unsettled int64 `json:"unsettled"`
	// Unloaded counts the rows that could not be compared, because the table has had no snapshot.
	Unloaded int64 `json:"unloaded,omitempty"`
}

// ErrTypeDiffers is the type of the error with which Verify fails if ClickHouse
// differs from the source. Its details are a VerifyResult.
const ErrTypeDiffers = "Differs"

// Verify masks the source and compares it with ClickHouse, value for value.
func Verify(ctx workflow.Context, in VerifyInput) (result VerifyResult, err error) {
	o, err := begin(ctx)
	if err != nil {
		return result, err
	}
	// A backfill or an erasure half done would look like a difference, so it takes its turn too.
	err = o.inTurn(func() error {
		return o.impatiently(func() error { return o.verify(pipeline.Scope{All: len(in.Tables) == 0, Tables: in.Tables}, &result) })
	})
	var differing []string
	for _, t := range result.Tables {
		if t.Differing > 0 {
			differing = append(differing, t.Table)
		}
	}
	if err == nil && len(differing) > 0 {
		message := "ClickHouse differs from the source in " + strings.Join(differing, ", ") + "; `lethe backfill --table TABLE` repairs it"
		err = temporal.NewNonRetryableApplicationError(message, ErrTypeDiffers, nil, result)
	}
	return result, err
}

func (o *operation) verify(scope pipeline.Scope, result *VerifyResult) error {
	var tables activities.Tables
	if err := o.call(act.ListTables, scope, &tables); err != nil {
		return err
	}
	for _, table := range tables.Names {
		var t VerifiedTable
		err := o.step(table, func() (string, error) {
			err := o.call(act.VerifyTable, activities.TableJob{Table: table}, &t)
			return fmt.Sprintf("%d rows compared", t.Rows), err
		})
		if err != nil {
			return err
		}
		result.Tables = append(result.Tables, t)
	}
	return nil
}
