package tests

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe-cdc/lethe/anonymizer"
	"github.com/lethe-cdc/lethe/internal/config"
	"github.com/lethe-cdc/lethe/internal/denylist"
	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/pipeline"
	"github.com/lethe-cdc/lethe/internal/reach"
	"github.com/lethe-cdc/lethe/internal/rowkey"
	"github.com/lethe-cdc/lethe/internal/source"
	"github.com/lethe-cdc/lethe/schema"
)

const worldSalt = "salt: world-salt\ntables:\n"

// TestRandomSchemasLoseInTheSourceWhatTheModelSays needs no pipeline, and so can try many.
func TestRandomSchemasLoseInTheSourceWhatTheModelSays(t *testing.T) {
	t.Parallel()
	newRig(t, "SELECT", "").deleteInWorlds()
}

func (r *rig) deleteInWorlds() {
	t := r.TB
	from, err := pipeline.OpenSource(&config.Config{SourceURL: r.env["LETHE_SOURCE_URL"], Name: "model"})
	require.NoError(t, err)
	defer from.Close()

	seen := map[string]int{}
	for seed := range uint64(150) {
		w := newWorld(seed)
		w.flat = r.mysql != nil
		r.sql(w.ddl())
		policy, err := anonymizer.ParsePolicy(w.name, []byte(worldSalt+w.policy()), nil)
		require.NoError(t, err)
		catalog, err := from.Catalog(background)
		require.NoError(t, err)
		plan, err := policy.Resolve("model", catalog)
		require.NoError(t, err, w.policy())
		store, err := reach.OpenSource(background, plan, from)
		require.NoError(t, err)
		store.Mask = func(_ schema.Rule, text string) string { return "masked " + text }

		people, subject := w.tables[0].rows[:1+seed%3], w.qualified(w.tables[0])
		search := func() reach.Search {
			s := reach.Search{Plan: plan, Subject: subject, Owners: reach.Owners{}}
			for i, person := range people {
				s.Owners.Add(subject, store.MaskKey(plan.Table(subject), rowkey.Join(strings.Split(w.key(person), ","))), denylist.Token{byte(i)})
			}
			return s
		}
		theirs := w.forget(people...)
		held, err := search().Walk(background, store, store)
		require.NoError(t, err)
		var want, got []string
		for row := range theirs {
			want = append(want, w.qualified(row.table)+" "+w.key(row))
		}
		for _, table := range held.Tables {
			for _, f := range table.Findings {
				if len(f.Latest.People) > 0 {
					got = append(got, table.Table.Name+" "+strings.ReplaceAll(f.Versions[0].Handle, rowkey.Separator, ","))
				}
			}
		}
		require.ElementsMatch(t, want, got, "whose rows, in\n%s", w.policy())
		for _, counts := range held.Count() {
			for outcome := range counts {
				seen[string(outcome.Action)]++
			}
		}

		err = from.Edit(background, func(tx source.Editor) error {
			store.Finder = tx
			deletion, err := store.PlanDeletion(background, search())
			if err != nil {
				return err
			}
			require.NoError(t, deletion.Run(background, tx), "a refusal must come beforehand, in\n%s", w.policy())
			return nil
		})
		require.Equal(t, w.blocked(theirs), err != nil, "%v in\n%s", err, w.policy())
		if seen[fmt.Sprint("refused ", err != nil)]++; err != nil {
			require.True(t, fault.Permanent(err), "%v", err)
			theirs = nil
		}
		for _, table := range w.tables {
			require.Equal(t, w.left(theirs, table, strconv.Itoa), r.sourceRows(table.lines(w.qualified(table))), "%s in\n%s", table.name, w.policy())
		}
		r.sql(w.drop())
	}
	for _, kind := range []string{"erased", "detached", "unlinked", "kept", "shared", "refused true", "refused false"} {
		require.Greater(t, seen[kind], 15, "the worlds must exercise %s: %v", kind, seen)
	}
}

func TestRandomSchemasLoseInThePipelineWhatTheModelSays(t *testing.T) {
	t.Parallel()
	forgetInWorlds(t, 1000, 3)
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
