//go:build long

package tests

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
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

func TestABackfillOutlastsTheSourceAtEachOfConnectsLogins(t *testing.T) {
	connect, err := url.Parse(stack.Env()["LETHE_CONNECT_URL"])
	require.NoError(t, err)
	var r *rig
	var armed atomic.Bool
	var refusals atomic.Int32
	admit := func(allowed string) {
		_, err := r.ledger.Exec(background, `ALTER DATABASE `+r.name+` ALLOW_CONNECTIONS `+allowed)
		assert.NoError(t, err)
	}
	proxy := httputil.NewSingleHostReverseProxy(connect)
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.StatusCode == http.StatusBadRequest {
			refusals.Add(1)
			admit("true")
		}
		return nil
	}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodPut && strings.HasSuffix(request.URL.Path, "/config") && armed.Swap(false) {
			admit("false")
		}
		proxy.ServeHTTP(w, request)
	}))
	t.Cleanup(front.Close)
	r = newItemsRig(t)
	r.env["LETHE_CONNECT_URL"] = front.URL
	r.provision()

	// The source is away while Connect checks the config.
	armed.Store(true)
	r.lethe("backfill")
	require.EqualValues(t, 1, refusals.Load())
	r.requireWell(itemsAsTheyAre)

	// It ends the connections of a task that is starting, which Debezium does not retry.
	backfill, unblock := r.blockedBackfill()
	r.sql(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'Debezium%'`)
	unblock()
	require.Contains(t, r.succeeds(backfill).stderr, "interrupted, so it starts again")
	r.requireWell(itemsAsTheyAre)
}
