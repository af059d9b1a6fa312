// Package demo tests `lethe-dev demo`, which starts a stack of its own. As a package it
// runs beside the first tests of the shared stack, which take turns and leave a core free.
package demo

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe-cdc/lethe/tests/internal/programs"
)

func TestDemoRunsTwiceInAnEmptyFolder(t *testing.T) {
	binDir, dir := t.TempDir(), t.TempDir()
	require.NoError(t, programs.Build(binDir))
	dev := func(args ...string) string {
		cmd := exec.Command(filepath.Join(binDir, "lethe-dev"), args...)
		cmd.Dir = dir
		said, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", said)
		return string(said)
	}
	defer func() { require.Regexp(t, `worker +stopped`, dev("down")) }()
	for range 2 {
		said := dev("demo")
		require.Regexp(t, `Postgres +\d+ +ivan.ivanov@example.com .* Иван Иванов\nClickHouse +\d+ +[0-9a-f]{33}\.\.\. .* ИванИ\.\n`, said)
		require.Contains(t, said, "Erased 1 person of table customers")
		revenue := regexp.MustCompile(`Before: (a revenue of .* orders in ClickHouse), 1 of them`).FindStringSubmatch(said)
		require.NotNil(t, revenue, said)
		require.Contains(t, said, "After: "+revenue[1]+", 0 of them")
		require.Regexp(t, `addresses +1 +erased`, said)
		require.Contains(t, said, "lethe-dev down")
	}
	require.Regexp(t, `mysql +starting`, dev("up", "--mysql"))
	env, err := os.ReadFile(filepath.Join(dir, ".lethe", "env"))
	require.NoError(t, err)
	require.Contains(t, string(env), "LETHE_MYSQL_URL")
}
