package consumer_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
)

// leaveOffsetFile has a broadcast member handle five messages and close, and returns its file and what that holds.
func leaveOffsetFile(h *harness.Harness) (path string, content []byte) {
	c := h.Push(consumer.PushOptions{Broadcast: true}, nil)
	h.AwaitBodies(h.Send(5))
	h.Close(c)
	home, err := os.UserHomeDir()
	require.NoError(h.T, err)
	host, err := os.Hostname()
	require.NoError(h.T, err)
	path = filepath.Join(home, ".rocketmq_offsets", host+"@DEFAULT", h.Group, "offsets.json")
	content, err = os.ReadFile(path)
	require.NoError(h.T, err)
	return path, content
}

func TestABroadcastMemberResumesFromTheBackupOfADamagedFile(t *testing.T) {
	h := inParallel(t, 1)
	path, content := leaveOffsetFile(h)
	require.NoError(t, os.WriteFile(path+".bak", content, 0o600))
	require.NoError(t, os.WriteFile(path, content[:len(content)/2], 0o600))

	later := h.Send(3)
	h.Push(consumer.PushOptions{Broadcast: true, Orderly: true}, nil)
	h.AwaitBodies(later)
	assert.Equal(t, later, harness.Bodies(h.Calls.All()[5:]))
}

func TestABroadcastMemberWithNoReadableOffsetsDoesNotStart(t *testing.T) {
	h := inParallel(t, 1)
	path, content := leaveOffsetFile(h)
	cut, copies := content[:len(content)/2], []string{path, path + ".bak"}
	for _, name := range copies {
		require.NoError(t, os.WriteFile(name, cut, 0o600))
	}

	c := h.NewPush(consumer.PushOptions{Broadcast: true})
	h.Subscribe(c, consumer.Subscription{})
	require.ErrorContains(t, c.Start(h.Ctx), path)
	h.Close(c)
	assert.Len(t, h.Calls.All(), 5)
	for _, name := range copies {
		kept, err := os.ReadFile(name)
		require.NoError(t, err)
		assert.Equal(t, cut, kept, name)
	}
}
