//go:build long

package tests

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBackfillsThatAreCutShortInOtherWaysLoseNothing(t *testing.T) {
	r := newItemsRig(t)
	r.provision()
	// Cancelled after the old slot has gone, it must say that it is not finished.
	r.lethe("pause")
	backfill, unblock := r.blockedBackfill()
	unblock()
	r.eventually("it waits for the consumers", func() error {
		return expect(strings.Contains(backfill.stderr.String(), "lethe resume"), "%s", backfill.stderr.String())
	})
	r.cancel(backfill)
	r.lethe("resume")
	r.awaitProblem("its last backfill did not finish")
	r.lethe("backfill")
	r.requireWell(itemsAsTheyAre)

	// One that fails.
	r.worker().kill()
	r.env["LETHE_SLOT_TIMEOUT"] = "3s"
	r.startWorker()
	backfill, unblock = r.blockedBackfill()
	out := backfill.wait()
	require.Equal(t, 1, out.code)
	require.Contains(t, out.stderr, "has waited 3s for an open transaction")
	unblock()
	r.requireWell(itemsAsTheyAre)
	r.worker().kill()
	delete(r.env, "LETHE_SLOT_TIMEOUT")
	r.startWorker()

	// A terminated one runs no clean-up, so the watcher must.
	backfill, unblock = r.blockedBackfill()
	r.temporal("workflow", "terminate", "--workflow-id", r.rows(r.ledger, `SELECT holder_workflow FROM pipelines WHERE name = '`+r.name+`'`)[0])
	require.Equal(t, 1, backfill.wait().code)
	r.awaitQuietStream()
	unblock()
	r.requireWell(itemsAsTheyAre)
}

// awaitQuietStream waits until no workflow holds the pipeline, and it has one slot.
func (r *rig) awaitQuietStream() {
	r.eventually("the pipeline has settled", func() error {
		holder := r.rows(r.ledger, `SELECT holder_kind FROM pipelines WHERE name = '`+r.name+`'`)[0]
		return expect(holder == "" && len(r.slots()) == 1, "%q %v", holder, r.slots())
	})
}

func TestWorkflowsInAnyOrder(t *testing.T) {
	t.Parallel()
	r := newShop(t)
	r.provision()
	cli, err := stack.Tool("temporal")
	require.NoError(t, err)
	execute := func(kind, input string) *process {
		return r.spawn("", cli, "workflow", "execute", "--task-queue", "lethe-"+r.name, "--type", kind, "--input", input)
	}
	for _, p := range []*process{
		execute("Backfill", "{}"), r.start("forget", "3", "--yes", "--wait"), execute("Provision", "{}"), r.start("compact"),
		r.start("backfill", "--table", "orders"), execute("Forget", `{"subject":"4"}`), execute("Verify", "{}"),
	} {
		r.succeeds(p)
	}
	r.requireWell(shopWithout(3, 4))

	// Whichever comes after the teardown finds no pipeline, and makes none.
	for _, p := range []*process{r.start("backfill"), execute("Teardown", "{}"), r.start("compact"), execute("Backfill", "{}")} {
		if out := p.wait(); out.code != 0 {
			require.Contains(t, out.stdout+out.stderr, "is not provisioned")
		}
	}
	require.Empty(t, slices.Concat(r.connectors(), r.slots(), r.topics("")))
	r.provision()
	r.requireWell(shopWithout(3, 4))
}
