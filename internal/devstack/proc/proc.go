// Package proc starts processes that outlive their parent, and lets a later
// process stop them without mistaking a reused pid for one of them.
package proc

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

const (
	pollPause = 10 * time.Millisecond
	// killTimeout is reached only by a process that is stuck in the kernel.
	killTimeout = 30 * time.Second
)

// Process names one run of a program. It can be stored as JSON.
type Process struct {
	PID int `json:"pid"`
	// Started tells this process from any other that has had or will have its
	// pid, across reboots too. Its form depends on the system.
	Started string `json:"started"`
}

// entry is a row of the system's process table.
type entry struct {
	Process
	parent int
	// ended is true of a zombie, which holds a pid but no file or port.
	ended bool
}

// Start starts cmd in a session of its own, so that it survives this process
// and its terminal. The caller must not wait for cmd.
func Start(cmd *exec.Cmd) (Process, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	if err := cmd.Start(); err != nil {
		return Process{}, err
	}
	// Until it is waited for, the child keeps its pid even if it has exited.
	e, err := inspect(cmd.Process.Pid)
	go func() { _ = cmd.Wait() }()
	if err != nil {
		return Process{}, errors.Join(fmt.Errorf("identify the new process: %w", err), cmd.Process.Kill())
	}
	return e.Process, nil
}

// Alive reports whether this very process is still running.
func (p Process) Alive() bool {
	e, err := inspect(p.PID)
	return err == nil && e.Process == p && !e.ended
}

// Stop sends sig and waits for the process to end. After grace, or when ctx
// ends, it kills the process. Either way it kills the descendants that are left.
func (p Process) Stop(ctx context.Context, sig syscall.Signal, grace time.Duration) error {
	// Listed first, because orphans cannot be traced to their parent.
	family, err := p.family()
	if err != nil {
		return err
	}
	if err := p.signal(sig); err != nil {
		return err
	}
	graceCtx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	_ = awaitGone(graceCtx, p) // what remains is killed
	for _, member := range family {
		if err := member.Kill(context.WithoutCancel(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// Kill sends SIGKILL to the process and its descendants, and waits until all
// are gone. A process group would not do: each Postgres backend leaves it.
func (p Process) Kill(ctx context.Context) error {
	// Frozen, it starts no more children and cannot react to their deaths.
	if err := p.signal(syscall.SIGSTOP); err != nil {
		return err
	}
	family, err := p.family()
	for _, member := range slices.Backward(family) {
		err = errors.Join(err, member.signal(syscall.SIGKILL))
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, killTimeout)
	defer cancel()
	return awaitGone(ctx, family...)
}

// Freeze suspends the process and its descendants for a time.
func (p Process) Freeze(span time.Duration) error {
	err := p.signal(syscall.SIGSTOP)
	family, listErr := p.family()
	for _, member := range family {
		err = errors.Join(err, member.signal(syscall.SIGSTOP))
	}
	time.Sleep(span)
	for _, member := range slices.Backward(family) {
		err = errors.Join(err, member.signal(syscall.SIGCONT))
	}
	return errors.Join(err, listErr)
}

// signal does nothing if the process has ended.
func (p Process) signal(sig syscall.Signal) error {
	if !p.Alive() {
		return nil
	}
	if err := syscall.Kill(p.PID, sig); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("signal pid %d: %w", p.PID, err)
	}
	return nil
}

// family returns p, even with an error, and then its descendants.
func (p Process) family() ([]Process, error) {
	family := []Process{p}
	if !p.Alive() {
		return family, nil
	}
	table, err := list()
	if err != nil {
		return family, fmt.Errorf("list processes: %w", err)
	}
	for i := 0; i < len(family); i++ {
		for _, e := range table {
			if e.parent == family[i].PID {
				family = append(family, e.Process)
			}
		}
	}
	return family, nil
}

func awaitGone(ctx context.Context, processes ...Process) error {
	for _, p := range processes {
		for p.Alive() {
			select {
			case <-time.After(pollPause):
			case <-ctx.Done():
				return fmt.Errorf("wait for pid %d to end: %w", p.PID, ctx.Err())
			}
		}
	}
	return nil
}
