package proc

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// zombie is SZOMB in sys/proc.h.
const zombie = 5

func inspect(pid int) (entry, error) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return entry{}, err
	}
	return newEntry(info), nil
}

func list() ([]entry, error) {
	infos, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	if err != nil {
		return nil, err
	}
	table := make([]entry, len(infos))
	for i := range infos {
		table[i] = newEntry(&infos[i])
	}
	return table, nil
}

func newEntry(info *unix.KinfoProc) entry {
	started := info.Proc.P_starttime
	return entry{
		Process: Process{PID: int(info.Proc.P_pid), Started: fmt.Sprintf("%d.%06d", started.Sec, started.Usec)},
		parent:  int(info.Eproc.Ppid),
		ended:   info.Proc.P_stat == zombie,
	}
}
