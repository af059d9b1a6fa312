package proc

import (
	"bufio"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startScript runs a shell script, and returns once it has printed a line.
func startScript(t *testing.T, script string) (Process, string) {
	t.Helper()
	r, w, err := os.Pipe()
	require.NoError(t, err)
	cmd := exec.Command("sh", "-c", script)
	cmd.Stdout = w
	p, err := Start(cmd)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	t.Cleanup(func() {
		assert.NoError(t, p.signal(syscall.SIGKILL))
		assert.NoError(t, r.Close())
	})
	line, err := bufio.NewReader(r).ReadString('\n')
	require.NoError(t, err)
	return p, strings.TrimSpace(line)
}

func identify(t *testing.T, pid string) Process {
	t.Helper()
	n, err := strconv.Atoi(pid)
	require.NoError(t, err)
	e, err := inspect(n)
	require.NoError(t, err)
	require.True(t, e.Alive())
	return e.Process
}

func TestReusedPIDIsNeverSignalled(t *testing.T) {
	p, _ := startScript(t, "echo up; exec sleep 60")
	earlier := Process{PID: p.PID, Started: "some other time"}

	assert.False(t, earlier.Alive())
	require.NoError(t, earlier.Kill(t.Context()))
	require.NoError(t, earlier.Stop(t.Context(), syscall.SIGTERM, time.Second))
	assert.Never(t, func() bool { return !p.Alive() }, 100*time.Millisecond, 10*time.Millisecond)
}

func TestEmptyRecordIsNotAlive(t *testing.T) {
	// Signalling pid 0 would reach the caller's whole process group.
	assert.False(t, Process{}.Alive())
}

func TestKillEndsDescendants(t *testing.T) {
	p, pid := startScript(t, `sh -c 'sleep 60 & echo $!; wait' & wait`)
	grandchild := identify(t, pid)

	require.NoError(t, p.Kill(t.Context()))
	assert.False(t, p.Alive())
	assert.False(t, grandchild.Alive())
}

func TestStopAsksFirstAndLeavesNoOrphan(t *testing.T) {
	asked := t.TempDir() + "/asked"
	p, pid := startScript(t, `trap ": > '`+asked+`'; exit" TERM; sleep 60 & echo $!; wait`)
	child := identify(t, pid)

	require.NoError(t, p.Stop(t.Context(), syscall.SIGTERM, time.Minute))
	assert.FileExists(t, asked)
	assert.False(t, p.Alive())
	assert.False(t, child.Alive())
}

func TestStopKillsWhatIgnoresTheSignal(t *testing.T) {
	p, _ := startScript(t, `trap "" TERM; echo up; exec sleep 60`)

	require.NoError(t, p.Stop(t.Context(), syscall.SIGTERM, 50*time.Millisecond))
	assert.False(t, p.Alive())
}

func TestZombieIsNotAlive(t *testing.T) {
	cmd := exec.Command("sleep", "60")
	require.NoError(t, cmd.Start())
	p := identify(t, strconv.Itoa(cmd.Process.Pid))

	require.NoError(t, p.Kill(t.Context()), "nobody has reaped it yet")
	assert.False(t, p.Alive())
	assert.Error(t, cmd.Wait())
}
