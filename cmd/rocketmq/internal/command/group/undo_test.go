package group

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
)

const undoSample = "testdata/undo-format-1.json" // it is kept as a release wrote it, and is never regenerated

func billingFolder(t *testing.T) undoFolder {
	return undoFolder{path: t.TempDir(), about: undoFile{Format: undoFormat, Group: "billing", Topic: "orders"}}
}

func ordersQueue(id int) rocketmq.Queue {
	return rocketmq.Queue{Topic: "orders", Broker: "broker-a", ID: id}
}

func TestTheSampleOfFormat1IsReadAsPeopleSaveIt(t *testing.T) {
	data, err := os.ReadFile(undoSample)
	require.NoError(t, err)
	clean := string(data)
	for _, text := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")} {
		path := filepath.Join(t.TempDir(), "undo.json")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		file, err := billingFolder(t).read(path)
		require.NoError(t, err)
		assert.Equal(t, map[rocketmq.Queue]int64{ordersQueue(0): 3, ordersQueue(1): 2}, file.offsets())
	}
}

func TestADamagedUndoFileIsRefused(t *testing.T) {
	data, err := os.ReadFile(undoSample)
	require.NoError(t, err)
	for cause, text := range map[string]string{
		"is not an undo file":  string(data[:len(data)/2]),
		"has the format 2":     strings.Replace(string(data), `"format": 1`, `"format": 2`, 1),
		"queue with no offset": strings.Replace(string(data), `"offset": 3`, `"ofset": 3`, 1),
		`on topic "other"`:     strings.Replace(string(data), `"orders"`, `"other"`, 1),
	} {
		path := filepath.Join(t.TempDir(), "undo.json")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := billingFolder(t).read(path)
		assert.ErrorContains(t, err, cause)
	}
}

func TestTheOldOffsetsAreSavedBeforeTheMoveAndAgainAfterIt(t *testing.T) {
	folder := billingFolder(t)
	saved := func() map[rocketmq.Queue]int64 {
		file, err := folder.read("")
		require.NoError(t, err)
		return file.offsets()
	}
	planned := map[rocketmq.Queue]int64{ordersQueue(0): 5, ordersQueue(1): 7}
	p := newPlan("billing", "orders", planned, map[rocketmq.Queue]int64{ordersQueue(0): 0, ordersQueue(1): 0})
	err := p.carryOut(folder, func() (map[rocketmq.Queue]int64, error) {
		assert.Equal(t, planned, saved())
		return map[rocketmq.Queue]int64{ordersQueue(0): 6}, errors.New("one broker is down")
	})
	require.ErrorContains(t, err, "some queues may have moved")
	moved := map[rocketmq.Queue]int64{ordersQueue(0): 6, ordersQueue(1): 7}
	assert.Equal(t, moved, saved())

	err = p.carryOut(folder, func() (map[rocketmq.Queue]int64, error) { return nil, rocketmq.ErrUnsupported })
	require.ErrorIs(t, err, errNothingChanged)
	assert.Equal(t, moved, saved(), "a refused reset does not hide the one before")
}
