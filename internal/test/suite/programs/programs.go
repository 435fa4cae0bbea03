// Package programs builds the programs under examples/ and runs them as a user would.
package programs

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// Examples are built programs.
type Examples struct {
	Names []string
	bin   string
}

// Build builds every program in dir. Linking is most of the cost, so they get no race detector and no debug data.
func Build(t *testing.T, dir string) Examples {
	sources, err := filepath.Glob(filepath.Join(dir, "*", "main.go"))
	require.NoError(t, err)
	require.NotEmpty(t, sources)
	e := Examples{bin: t.TempDir()}
	for _, source := range sources {
		e.Names = append(e.Names, filepath.Base(filepath.Dir(source)))
	}
	build := exec.CommandContext(t.Context(), "go", "build", "-C", dir, "-buildvcs=false", "-ldflags=-s -w", "-o", e.bin, "./...")
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return e
}

// Run returns all that a program printed. With no name servers it starts its own mock.
// The test fails if the program leaves anything in its home or temporary folder.
func (e Examples) Run(t *testing.T, name string, nameServers ...string) (string, error) {
	home := t.TempDir()
	cmd := exec.CommandContext(testenv.Context(t), filepath.Join(e.bin, name))
	cmd.Dir = home
	cmd.Env = append(os.Environ(), "NAMESRV_ADDR="+strings.Join(nameServers, ";"))
	for _, variable := range []string{"HOME", "USERPROFILE", "TMPDIR", "TMP"} {
		cmd.Env = append(cmd.Env, variable+"="+home)
	}
	out, runErr := cmd.CombinedOutput()
	left, err := os.ReadDir(home)
	require.NoError(t, err)
	assert.Empty(t, left, "files that %s left behind", name)
	return string(out), runErr
}

// RunAll runs each program in a parallel subtest. A program checks its own outcome, and tells by its exit status.
func (e Examples) RunAll(t *testing.T, nameServers ...string) {
	for _, name := range e.Names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out, err := e.Run(t, name, nameServers...)
			require.NoError(t, err, out)
			assert.NotEmpty(t, out)
		})
	}
}
