//go:build unix

package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnInterruptStopsItCleanly(t *testing.T) {
	t.Parallel()
	temp, cmd := t.TempDir(), command(t)
	cmd.Env = append(cmd.Env, "TMPDIR="+temp)
	start(t, cmd)
	files, err := os.ReadDir(temp)
	require.NoError(t, err)
	require.Len(t, files, 1)

	require.NoError(t, cmd.Process.Signal(os.Interrupt))

	require.NoError(t, cmd.Wait())
	files, err = os.ReadDir(temp)
	require.NoError(t, err)
	require.Empty(t, files)
}
