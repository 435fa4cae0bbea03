package interop

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/offsetstore"
)

func TestJavaAndThisLibraryReadEachOthersOffsetFile(t *testing.T) {
	t.Parallel()
	ForEachLine(t, func(t *testing.T, line Line) {
		ctx, java := testenv.Context(t), SharedJava(t, line)
		opts := offsetstore.FileOptions{
			Dir: filepath.Join(java.Dir, ".rocketmq_offsets"), ClientID: "127.0.0.1@DEFAULT", Group: testenv.Name("group"), Namespace: "shop",
		}
		first, second := rocketmq.Queue{Topic: "T", Broker: "broker-a"}, rocketmq.Queue{Topic: "U", Broker: "broker-b", ID: 11}
		file, err := offsetstore.OpenLocalFile(opts)
		require.NoError(t, err)
		require.NoError(t, file.Save(ctx, map[rocketmq.Queue]int64{first: 0, second: 1 << 40}))
		require.NoError(t, file.Close())

		found, err := Call[[]int64](ctx, java, "OffsetFile", struct {
			ClientID, Group string
			Queues          []JavaQueue
			Add             int64
		}{opts.ClientID, "shop%" + opts.Group, []JavaQueue{{"shop%T", "broker-a", 0}, {"shop%U", "broker-b", 11}}, 5})
		require.NoError(t, err)
		require.Equal(t, []int64{0, 1 << 40}, found)

		file, err = offsetstore.OpenLocalFile(opts)
		require.NoError(t, err)
		defer file.Close()
		for q, want := range map[rocketmq.Queue]int64{first: 5, second: 1<<40 + 5} {
			got, _, err := file.Load(ctx, q)
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
	})
}
