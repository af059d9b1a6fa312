package tests

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAServerThatHangsInAWorkflowIsNamedAndTheWorkflowOutlastsTheCommand(t *testing.T) {
	t.Parallel()
	r, clickHouse := newGatedRig(t, shopSchema, shopPolicy)
	r.provision()
	r.lethe("pause")
	backfill := r.start("backfill", "--outage-timeout", "1s")
	r.eventually("the backfill has begun", func() error { return expect(r.status().Operation == "Backfill", "not yet") })
	open := clickHouse.close(t)
	out := backfill.wait()
	require.Equal(t, 1, out.code)
	require.Regexp(t, `(?s)Waiting up to 1s: ClickHouse.*goes on by itself`, out.stderr)
	open()
	r.lethe("resume")
	r.awaitQuiet()
	require.Equal(t, "2", r.ch(`SELECT min(bitShiftRight(_version, 48)) FROM DB.orders FINAL`))
}
