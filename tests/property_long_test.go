//go:build long

package tests

import "testing"

func TestMoreRandomSchemasLoseInThePipelineWhatTheModelSays(t *testing.T) {
	t.Parallel()
	forgetInWorlds(t, 2000, 10)
}
