package consumer_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
)

// leaveOffsetFile has a broadcast member handle five messages and close, and returns its file and what that holds.
func leaveOffsetFile(b bench) (path string, content []byte) {
	c := b.Push(consumer.PushOptions{Broadcast: true}, nil)
	b.AwaitBodies(b.Send(5))
	b.Close(c)
	home, err := os.UserHomeDir()
	require.NoError(b.T, err)
	host, err := os.Hostname()
	require.NoError(b.T, err)
	path = filepath.Join(home, ".rocketmq_offsets", host+"@DEFAULT", b.Group, "offsets.json")
	content, err = os.ReadFile(path)
	require.NoError(b.T, err)
	return path, content
}

func TestABroadcastMemberResumesFromTheBackupOfADamagedFile(t *testing.T) {
	b := newParallelBench(t, 1)
	path, content := leaveOffsetFile(b)
	require.NoError(t, os.WriteFile(path+".bak", content, 0o600))
	require.NoError(t, os.WriteFile(path, content[:len(content)/2], 0o600))

	later := b.Send(3)
	b.Push(consumer.PushOptions{Broadcast: true, Orderly: true}, nil)
	b.AwaitBodies(later)
	assert.Equal(t, later, consuming.Bodies(b.Calls.All()[5:]))
}

func TestABroadcastMemberWithNoReadableOffsetsDoesNotStart(t *testing.T) {
	b := newParallelBench(t, 1)
	path, content := leaveOffsetFile(b)
	cut, copies := content[:len(content)/2], []string{path, path + ".bak"}
	for _, name := range copies {
		require.NoError(t, os.WriteFile(name, cut, 0o600))
	}

	c := b.NewPush(consumer.PushOptions{Broadcast: true})
	b.Subscribe(c, consumer.Subscription{})
	require.ErrorContains(t, c.Start(b.Ctx), path)
	b.Close(c)
	assert.Len(t, b.Calls.All(), 5)
	for _, name := range copies {
		kept, err := os.ReadFile(name)
		require.NoError(t, err)
		assert.Equal(t, cut, kept, name)
	}
}
