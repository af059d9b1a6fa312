//go:build long

package tests

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDemoStartsAStackOfItsOwnInAnEmptyFolder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	defer func() { require.Regexp(t, `worker +stopped`, devIn(t, dir, "down")) }()
	for range 2 {
		requireDemo(t, devIn(t, dir, "demo"))
	}
	require.Regexp(t, `mysql +starting`, devIn(t, dir, "up", "--mysql"))
	env, err := os.ReadFile(filepath.Join(dir, ".lethe", "env"))
	require.NoError(t, err)
	require.Contains(t, string(env), "LETHE_MYSQL_URL")
}
