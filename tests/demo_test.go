package tests

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDemoRunsTwiceInAnEmptyFolder(t *testing.T) {
	dir := t.TempDir()
	dev := func(command string) string {
		cmd := exec.Command(filepath.Join(binDir, "lethe-dev"), command)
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
		require.Contains(t, said, "lethe-dev down")
	}
}
