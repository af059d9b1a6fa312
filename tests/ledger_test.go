package tests

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/stretchr/testify/require"
)

// ownLedger gives the rig a ledger that no other test shares.
func (r *rig) ownLedger() *pgxpool.Pool {
	r.sql(`CREATE DATABASE ` + r.name + `_ledger`)
	r.env["LETHE_LEDGER_URL"] = strings.Replace(r.env["LETHE_SOURCE_URL"], "/"+r.name, "/"+r.name+"_ledger", 1)
	ledger, err := pgxpool.New(background, r.env["LETHE_LEDGER_URL"])
	require.NoError(r, err)
	r.Cleanup(ledger.Close)
	return ledger
}

func TestANewWorkerUpgradesAnOlderLedger(t *testing.T) {
	t.Parallel()
	r := newShop(t)
	ledger := r.ownLedger()
	r.provision()
	r.worker().kill()
	_, err := ledger.Exec(background, `
		ALTER TABLE pipelines DROP recalls_due, DROP purge_due; ALTER TABLE requests DROP max_matches;
		DELETE FROM lethe_migrations WHERE version_id >= 8`)
	require.NoError(t, err)
	require.Contains(t, r.refuses("status"), "older format; start a worker")
	r.startWorker()
	r.sql(`UPDATE customers SET nickname = 'upgraded'`)
	r.converges(shopWithout())
	require.Empty(t, r.requests())
}

// TestARestoredLedgerKnowsWhomItsBackupKnew follows docs/deploying.md.
func TestARestoredLedgerKnowsWhomItsBackupKnew(t *testing.T) {
	t.Parallel()
	r := newShop(t)
	r.ownLedger()
	dump := filepath.Join(r.dir, "ledger.dump")
	postgres := func(tool string, args ...string) {
		psql, err := stack.Tool("psql")
		require.NoError(t, err)
		said, err := exec.Command(filepath.Join(filepath.Dir(psql), tool), append(args, "--dbname", r.env["LETHE_LEDGER_URL"])...).CombinedOutput()
		require.NoError(t, err, "%s", said)
	}
	r.provision()
	r.forget("1")
	postgres("pg_dump", "--format", "custom", "--file", dump)
	r.succeeds(r.startWith("2\n3\n", "forget", "--yes", "--wait", "--from-file", "-"))
	// The restored ledger will name a slot and a connector that are no more.
	r.lethe("backfill")

	r.worker().kill()
	postgres("pg_restore", "--clean", "--if-exists", "--single-transaction", dump)
	r.lethe("forget", "--yes", "2")
	r.startWorker()
	r.awaitProblem("lethe backfill")
	r.lethe("backfill")
	for _, request := range r.awaitRequests(2) {
		require.Equal(t, "done", request.State, request.Reason)
	}
	// Nobody asked again for customer 3.
	r.converges(shopWithout(1, 2))
	require.Len(t, r.slots(), 1)
	r.awaitHealthy()
}
