package devstack

import (
	"context"
	"os/exec"
	"syscall"
)

// workerService is a `lethe worker` that outlives the demo. Up does not start
// it, but Down stops it with the other clients.
var workerService = service{
	name:       "worker",
	needs:      "temporal",
	ports:      []string{portAPI},
	stopSignal: syscall.SIGTERM,
	ready:      func(ctx context.Context, s *Stack) error { return getOK(ctx, "http://"+s.addr(portAPI)+"/healthz") },
}

// Command returns a command that has the stack's settings and no others of Lethe's.
func (s *Stack) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = environWithout("LETHE_", "TEMPORAL_")
	for name, value := range s.Env() {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// RestartWorker runs the lethe binary as the stack's worker, in place of any
// that it started before, and returns when it serves.
func (s *Stack) RestartWorker(ctx context.Context, lethe string) error {
	svc := workerService
	svc.command = func(ctx context.Context, s *Stack) (*exec.Cmd, error) {
		return s.Command(context.WithoutCancel(ctx), lethe, "worker"), nil
	}
	if _, err := s.stop(ctx, svc, stopGrace); err != nil {
		return err
	}
	return s.start(ctx, svc)
}
