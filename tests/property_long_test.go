//go:build long

package tests

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRandomSchemasLoseInThePipelineWhatTheModelSays(t *testing.T) {
	t.Parallel()
	forgetInWorlds(t, 1000, 3)
}

func TestMoreRandomSchemasLoseInThePipelineWhatTheModelSays(t *testing.T) {
	t.Parallel()
	forgetInWorlds(t, 2000, 5)
}

func TestRandomSchemasAreDeletedInTheSourceAndTheCopiesAlike(t *testing.T) {
	t.Parallel()
	ws := newWorlds(t, 3000, 5, func(w *world) bool { return !w.blocked(w.forget(w.tables[0].rows[:3]...)) })
	ws.forgetPeople(0, 3, "--delete-source")
	ws.agree(3, "after the erasure")
	for _, w := range ws.all {
		theirs := w.forget(w.tables[0].rows[:3]...)
		for _, table := range w.tables {
			require.Equal(t, w.left(theirs, table, strconv.Itoa), ws.rows(ws.source, table.lines(w.name+"."+table.name)), "%s in\n%s", table.name, w.policy())
		}
	}
	ws.lethe("verify")
}

// worlds is one pipeline with several of them.
type worlds struct {
	*rig
	all      []*world
	requests int
}

// newWorlds provisions so many worlds that are wanted, from a seed on.
func newWorlds(t *testing.T, seed uint64, count int, wanted func(*world) bool) *worlds {
	ws, ddl, policy := &worlds{}, "", worldSalt
	for ; len(ws.all) < count; seed++ {
		if w := newWorld(seed); wanted(w) {
			ws.all, ddl, policy = append(ws.all, w), ddl+w.ddl(), policy+w.policy()
		}
	}
	ws.rig = newRig(t, ddl, policy)
	ws.env["LETHE_PARTITIONS"] = "1"
	ws.provision()
	return ws
}

// forgetPeople forgets a range of each world's people.
func (ws *worlds) forgetPeople(from, to int, flags ...string) {
	for _, w := range ws.all {
		var keys string
		for _, person := range w.tables[0].rows[from:to] {
			keys, ws.requests = keys+w.key(person)+"\n", ws.requests+1
		}
		ws.succeeds(ws.startWith(keys, append([]string{"forget", "--table", w.name + ".people", "--from-file", "-", "--yes"}, flags...)...))
	}
	ws.awaitRequests(ws.requests)
}

// agree compares ClickHouse with the model, in which so many people are forgotten. A
// table's rows are as the model has them, and no version of an erased row is left.
func (ws *worlds) agree(forgotten int, when string) {
	ws.awaitQuiet()
	for _, w := range ws.all {
		mask := func(id int) string {
			if !w.hashed {
				return strconv.Itoa(id)
			}
			mac := hmac.New(sha256.New, []byte("world-salt"))
			mac.Write([]byte(strconv.Itoa(id)))
			return hex.EncodeToString(mac.Sum(nil))
		}
		theirs := w.forget(w.tables[0].rows[:forgotten]...)
		for _, table := range w.tables {
			name, want := "DB."+w.name+"_"+table.name, w.left(theirs, table, mask)
			got, err := ws.tryClickHouse(table.lines(name + "_current"))
			require.NoError(ws, err)
			require.Equal(ws, want, got, "%s %s, in\n%s", table.name, when, w.policy())
			got, err = ws.tryClickHouse(table.lines(name))
			require.NoError(ws, err)
			require.Equal(ws, want, slices.Compact(got), "every version of %s %s, in\n%s", table.name, when, w.policy())
		}
	}
}

func forgetInWorlds(t *testing.T, seed uint64, count int) {
	ws := newWorlds(t, seed, count, func(*world) bool { return true })
	ws.forgetPeople(0, 3)
	ws.agree(3, "after the erasure")
	for _, w := range ws.all {
		for _, table := range w.tables {
			ws.sql("UPDATE " + w.name + "." + table.name + " SET amount = 1")
		}
	}
	ws.agree(3, "after every row has changed")
	ws.forgetPeople(3, 7)
	ws.lethe("verify")
	ws.lethe("backfill")
	ws.agree(7, "after a second erasure and a backfill")
}

func TestMoreRandomSchemasLoseInTheSourceWhatTheModelSays(t *testing.T) {
	t.Parallel()
	newRig(t, "SELECT", "").deleteInWorlds(150)
}
