//go:build long

package tests

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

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
