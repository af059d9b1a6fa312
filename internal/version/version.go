// Package version says which build of Lethe this is.
package version

import (
	"cmp"
	"runtime"
	"runtime/debug"
)

// release is set by `make dist`.
var release string

// Build describes the running program.
type Build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// Current returns the running program's build. Outside a release, Go derives the version from the checkout's commit.
func Current() Build {
	b := Build{Version: release, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Version = cmp.Or(release, info.Main.Version)
	}
	return b
}

func (b Build) String() string { return b.Version + " (" + b.Go + ", " + b.Platform + ")" }
