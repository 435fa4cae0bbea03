// Package programs builds the programs under examples/ and runs them as a user would.
package programs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// Examples are built programs.
type Examples struct {
	Names []string
	paths map[string]string // of the executables, by name
}

// Build builds every program in dir.
func Build(t *testing.T, dir string) Examples {
	sources, err := filepath.Glob(filepath.Join(dir, "*", "main.go"))
	require.NoError(t, err)
	require.NotEmpty(t, sources)
	e := Examples{paths: map[string]string{}}
	for _, source := range sources {
		name := filepath.Base(filepath.Dir(source))
		e.Names = append(e.Names, name)
		e.paths[name] = Executable(t, filepath.Dir(source))
	}
	return e
}

// Executable returns the path of the program in dir, in Go's build cache.
//
// Linking is most of the cost, and only "go run" keeps what it has linked. With -exec, it runs "go version" on the
// program, which prints the path. Just after linking that path is a temporary one, so then the command is repeated.
func Executable(t *testing.T, dir string) string {
	locate := func() string {
		out, err := exec.CommandContext(t.Context(), "go", "run", "-C", dir, "-exec", "go version", ".").CombinedOutput()
		require.NoError(t, err, "%s", out)
		found := versionLine.FindSubmatch(out)
		require.NotNil(t, found, "%s", out)
		return string(found[1])
	}
	path := locate()
	if _, err := os.Stat(path); err != nil {
		path = locate()
	}
	return path
}

var versionLine = regexp.MustCompile(`(?m)^(.+): (devel )?go1\.`)

// Command prepares a program, whose Dir is also its home and temporary folder. With no name servers it starts its own mock.
func (e Examples) Command(t *testing.T, name string, nameServers ...string) *exec.Cmd {
	home := t.TempDir()
	cmd := exec.CommandContext(testenv.Context(t), e.paths[name])
	cmd.Dir = home
	cmd.Env = append(os.Environ(), "NAMESRV_ADDR="+strings.Join(nameServers, ";"))
	for _, variable := range []string{"HOME", "USERPROFILE", "TMPDIR", "TMP"} {
		cmd.Env = append(cmd.Env, variable+"="+home)
	}
	return cmd
}

// Run returns all that a program printed. The test fails if the program leaves anything in its folder.
func (e Examples) Run(t *testing.T, name string, nameServers ...string) (string, error) {
	cmd := e.Command(t, name, nameServers...)
	out, runErr := cmd.CombinedOutput()
	left, err := os.ReadDir(cmd.Dir)
	require.NoError(t, err)
	assert.Empty(t, left, "files that %s left behind", name)
	return string(out), runErr
}

// Without returns the programs but one.
func (e Examples) Without(name string) Examples {
	e.Names = slices.DeleteFunc(slices.Clone(e.Names), func(other string) bool { return other == name })
	return e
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
