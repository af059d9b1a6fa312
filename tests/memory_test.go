package tests

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
)

// peakMemory returns the most that the worker has had resident, in MB. It needs Linux.
func (r *rig) peakMemory() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.worker().cmd.Process.Pid))
	require.NoError(r, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	kibibytes, err := strconv.Atoi(strings.Fields(rest)[0])
	require.NoError(r, err)
	return kibibytes * 1024 / 1e6
}
