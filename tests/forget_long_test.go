//go:build long

package tests

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe-cdc/lethe/internal/receipt"
)

func TestForgetSurvivesAKillAtEachStep(t *testing.T) {
	t.Parallel()
	r := newShop(t)
	r.env["LETHE_HEARTBEAT_TIMEOUT"], r.env["LETHE_SESSION_TIMEOUT"] = "3s", "3s"
	// The ledger goes into the test's own database, where a trigger can hold the
	// worker at each point that it records progress, until it has been killed there.
	r.env["LETHE_LEDGER_URL"] = r.env["LETHE_SOURCE_URL"]
	r.provision()
	r.sql(`
		CREATE TABLE passed (gate text);
		CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$
		DECLARE here text := concat('gate ', NEW.stage, ' ', NEW.step, ' ', (SELECT count(*) FROM jsonb_object_keys(NEW.found)));
		BEGIN
			PERFORM set_config('application_name', here, true);
			WHILE NOT EXISTS (SELECT FROM passed WHERE gate = here) LOOP PERFORM pg_sleep(0.05); END LOOP;
			RETURN NEW;
		END $$;
		CREATE TRIGGER gate BEFORE UPDATE ON requests FOR EACH ROW EXECUTE FUNCTION gate()`)
	ann := r.plant(annID)
	r.requireOnDisk(ann)
	r.lethe("forget", ann.key, "--yes", "--delete-source")

	var kills []string
	for len(kills) == 0 || !strings.Contains(kills[len(kills)-1], "done") {
		var gate string
		r.eventually("the worker reaches the next gate", func() error {
			gate = r.pg(`SELECT application_name FROM pg_stat_activity
				WHERE datname = current_database() AND application_name LIKE 'gate %' AND application_name NOT IN (SELECT gate FROM passed) LIMIT 1`)
			return expect(gate != "", "after %v", kills)
		})
		r.worker().kill()
		r.sql(`INSERT INTO passed VALUES ($1)`, gate)
		r.startWorker()
		kills = append(kills, gate)
	}
	for _, step := range []string{"received", "source", "barrier", "clickhouse", "clean topics", "raw topics", "receipt"} {
		require.Contains(t, strings.Join(kills, ","), step)
	}
	done := r.receipt(r.awaitRequests(1)[0].ID)
	r.requireGone(ann)
	require.NoError(t, r.matches(shopWithout()))
	require.Equal(t, "customers 1/1/0, orders 1/1/0, items 2/2/0", counts(done, receipt.Source))
	require.EqualValues(t, 1, done.Sequence)
}
