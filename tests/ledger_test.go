package tests

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/stretchr/testify/require"
)

// ownLedger gives the rig a ledger that no other test shares.
func (r *rig) ownLedger() {
	r.sql(`CREATE DATABASE ` + r.name + `_ledger`)
	r.env["LETHE_LEDGER_URL"] = strings.Replace(r.env["LETHE_SOURCE_URL"], "/"+r.name, "/"+r.name+"_ledger", 1)
}

func TestANewWorkerUpgradesAnOlderLedger(t *testing.T) {
	t.Parallel()
	r := newShop(t)
	r.ownLedger()
	r.provision()
	r.worker().kill()
	ledger, err := pgxpool.New(background, r.env["LETHE_LEDGER_URL"])
	require.NoError(t, err)
	defer ledger.Close()
	_, err = ledger.Exec(background, `ALTER TABLE pipelines DROP recalls_due; ALTER TABLE requests DROP max_matches; DELETE FROM lethe_migrations WHERE version_id = 8`)
	require.NoError(t, err)
	require.Contains(t, r.refuses("status"), "older format; start a worker")
	r.startWorker()
	r.sql(`UPDATE customers SET nickname = 'upgraded'`)
	r.converges(shopWithout())
	require.Empty(t, r.requests())
}
