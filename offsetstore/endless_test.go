//go:build unix && !race

package offsetstore

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
)

// Reading up to the limit takes seconds under the race detector, so this test is built only without it.
func TestAFileWithNoSizeAndNoEndIsRefusedAsTooLarge(t *testing.T) {
	f := newFolder(t, map[string]string{"": clean, ".bak": clean})
	require.NoError(t, os.Remove(f.path))
	require.NoError(t, os.Symlink("/dev/zero", f.path))
	_, err := OpenLocalFile(f.FileOptions)
	require.ErrorIs(t, err, rocketmq.ErrTooLarge)
}
