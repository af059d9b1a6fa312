// Package programs builds lethe and lethe-dev for the end-to-end tests.
package programs

import (
	"fmt"
	"os"
	"os/exec"
)

// Build puts both programs into dir.
func Build(dir string) error {
	build := exec.Command("go", "build", "-ldflags=-w", "-o", dir+"/", "github.com/lethe-cdc/lethe/cmd/...")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	// That setting is for the compiler. Lethe runs as it does for users.
	return os.Unsetenv("GOGC")
}
