package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/rocketmq/rocketmq"

func goList(t *testing.T, args ...string) []string {
	out, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output()
	require.NoError(t, err)
	return strings.Fields(string(out))
}

// What the command can do, a user's program can do too. Package mockcmd is a part of the command that mockbroker shares.
func TestTheCommandUsesOnlyThePublicAPI(t *testing.T) {
	t.Parallel()
	const mockcmd = module + "/internal/mockcmd"
	imports := goList(t, "-f", `{{join .Imports " "}}`, "./...", mockcmd)
	require.Contains(t, imports, module+"/admin")
	for _, path := range imports {
		isOwn := strings.HasPrefix(path, module+"/cmd/rocketmq/") || path == mockcmd
		assert.True(t, isOwn || !strings.Contains(path, "/internal"), path)
	}
}

func TestTheClientsImportNoCommandLineLibrary(t *testing.T) {
	t.Parallel()
	imports := goList(t, "-deps", module+"/producer", module+"/consumer", module+"/admin")
	require.Contains(t, imports, module+"/remoting")
	for _, path := range imports {
		assert.NotRegexp(t, `^flag$|spf13|golang.org/x/term|rogpeppe|/cmd/|mockcmd`, path)
	}
}
