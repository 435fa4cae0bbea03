//go:build !race

package limits

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// capMemory lets the process map only so much more. Most of that room is for the stacks of its threads.
func capMemory() error {
	const room = bombBytes / 2
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return err
	}
	var kibibytes uint64
	_, rest, _ := strings.Cut(string(status), "VmData:")
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		return err
	}
	limit := kibibytes<<10 + room
	return syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: limit, Max: limit})
}

func TestMemoryCapEndsAProcessThatTakesTheBait(t *testing.T) {
	_, err := runCase(t, takeTheBait)
	require.ErrorContains(t, err, "exit status 2")
}
