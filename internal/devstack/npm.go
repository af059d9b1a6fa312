package devstack

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
)

const chdbVersion = "26.7.3-stable.1"

// chdbPackages are ClickHouse's npm builds of chDB, by GOOS/GOARCH.
var chdbPackages = map[string]string{
	"linux/amd64":  "@chdb/lib-linux-x64-gnu",
	"linux/arm64":  "@chdb/lib-linux-arm64-gnu",
	"darwin/amd64": "@chdb/lib-darwin-x64",
	"darwin/arm64": "@chdb/lib-darwin-arm64",
}

var npmProgram = program{
	name:  "npm",
	title: "Node.js with npm",
	conda: []string{"nodejs=24.16.0"},
}

// requireChDB installs the chDB library and returns its path.
func (s *Stack) requireChDB(ctx context.Context) (string, error) {
	platform := runtime.GOOS + "/" + runtime.GOARCH
	pkg, ok := chdbPackages[platform]
	if !ok {
		return "", fmt.Errorf("chDB has no build for %s: put %s on PATH", platform, clickhouseProgram.title)
	}
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "chdb-"+chdbVersion+"-"+runtime.GOARCH)
	library := filepath.Join(dir, "libchdb.so")
	if installed(dir) {
		return library, nil
	}
	npm, err := s.require(ctx, npmProgram)
	if err != nil {
		return "", err
	}
	return library, s.install(ctx, dir, "chDB "+chdbVersion+" with npm", func() error {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		// Unlike install, pack runs none of the package's scripts.
		cmd := task(ctx, npm, "pack", "--loglevel=error", pkg+"@"+chdbVersion)
		cmd.Dir = dir
		// npm is a script that looks for node on PATH.
		cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(npm)+string(filepath.ListSeparator)+os.Getenv("PATH"))
		if err := download(cmd); err != nil {
			return err
		}
		archive := filepath.Join(dir, strings.NewReplacer("@", "", "/", "-").Replace(pkg)+"-"+chdbVersion+".tgz")
		return errors.Join(extract(archive, "package/libchdb.*", library), os.Remove(archive))
	})
}

// extract writes to dest the first file in a gzipped tar that matches pattern.
func extract(archive, pattern, dest string) error {
	in, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	unzipped, err := gzip.NewReader(in)
	if err != nil {
		return fmt.Errorf("read %s: %w", archive, err)
	}
	files := tar.NewReader(unzipped)
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("%s holds no %s", archive, pattern)
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", archive, err)
		}
		if match, _ := path.Match(pattern, header.Name); !match {
			continue
		}
		out, err := os.Create(dest)
		if err != nil {
			return err
		}
		_, err = io.Copy(out, files)
		return errors.Join(err, out.Close())
	}
}
