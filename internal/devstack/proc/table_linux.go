package proc

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
)

// bootID qualifies start times, which count from boot. Some sandboxes have
// none, and the start time alone must then do.
var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

func inspect(pid int) (entry, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return entry{}, err
	}
	return parseStat(pid, string(stat))
}

// parseStat reads the format of proc_pid_stat(5).
func parseStat(pid int, stat string) (entry, error) {
	// Positions count from after the command name, which may hold any character.
	const state, parent, threads, startTime = 0, 1, 17, 19
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startTime {
		return entry{}, fmt.Errorf("/proc/%d/stat has too few fields", pid)
	}
	ppid, err := strconv.Atoi(fields[parent])
	if err != nil {
		return entry{}, fmt.Errorf("/proc/%d/stat: %w", pid, err)
	}
	return entry{
		Process: Process{PID: pid, Started: bootID() + "/" + fields[startTime]},
		parent:  ppid,
		// The first thread turns zombie while the others still hold the ports.
		ended: fields[state] == "X" || fields[state] == "Z" && (fields[threads] == "1" || fields[threads] == "0"),
	}, nil
}

func list() ([]entry, error) {
	files, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var table []entry
	for _, file := range files {
		pid, err := strconv.Atoi(file.Name())
		if err != nil {
			continue
		}
		// A process may end between the listing and the read.
		if e, err := inspect(pid); err == nil {
			table = append(table, e)
		}
	}
	return table, nil
}
