//go:build long

package tests

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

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
