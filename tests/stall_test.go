package tests

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// A sink that stalls in the midst of an insert cannot be kept from finishing it.
func TestWhatAStalledSinkInsertsLateIsErasedAgain(t *testing.T) {
	t.Parallel()
	r, clickHouse := newGatedRig(t, shopSchema, shopPolicy)
	r.provision()
	open := clickHouse.close(t)
	r.sql(`UPDATE customers SET nickname = 'late' WHERE id = 1`)
	r.eventually("the insert is at the gate", func() error { return expect(clickHouse.holds("INSERT INTO"), "not yet") })
	r.env["LETHE_CLICKHOUSE_URL"] = stack.Env()["LETHE_CLICKHOUSE_URL"]
	stalled := r.forgetWhileStalled("1")

	open()
	stalled.signal(syscall.SIGCONT)
	r.awaitLog(stalled, "a sink has stalled")
	r.awaitQuiet()
	require.Equal(t, "0", r.ch(`SELECT count() FROM DB.customers WHERE id = 1`))
}

func TestASinkThatWasReplacedDropsItsBatch(t *testing.T) {
	t.Parallel()
	r := newShop(t)
	r.provision()
	// After one insert, this worker's sink gathers the next change for some seconds.
	r.worker().signal(syscall.SIGTERM)
	r.worker().wait()
	r.env["LETHE_FLUSH_INTERVAL"] = "10s"
	r.startWorker()
	r.env["LETHE_FLUSH_INTERVAL"] = "100ms"
	r.sql(`UPDATE customers SET nickname = 'early' WHERE id = 1`)
	r.awaitClickHouse(`SELECT nickname FROM DB.customers_current WHERE id = 1`, "early")
	r.sql(`UPDATE customers SET nickname = 'late' WHERE id = 1`)
	r.eventually("the change is masked", func() error {
		return expect(strings.Contains(r.topicText(r.cleanTopic("customers")), `"late"`), "not yet")
	})
	stalled := r.forgetWhileStalled("1")

	// It finishes its batch before it ends.
	stalled.signal(syscall.SIGCONT)
	stalled.signal(syscall.SIGTERM)
	r.succeeds(stalled)
	require.Equal(t, "0", r.ch(`SELECT count() FROM DB.customers WHERE id = 1`))
}

// forgetWhileStalled freezes the only worker, and returns it once another has erased someone.
func (r *rig) forgetWhileStalled(key string) *process {
	stalled := r.worker()
	stalled.signal(syscall.SIGSTOP)
	r.startWorker()
	r.forget(key)
	return stalled
}
