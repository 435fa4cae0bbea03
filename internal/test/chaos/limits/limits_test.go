package limits

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/chaos/child"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

const (
	// bombBytes is what a frame or a body claims.
	bombBytes = 512 << 20
	// allowance is what a refusal may allocate, in the client and the mock together. It is what a body may
	// unpack to, so that unpacking first and asking afterwards exceeds it.
	allowance = 64 << 20

	takeTheBait = "a control that allocates what is claimed"
)

func TestMain(m *testing.M) {
	role().Serve()
	testrun.Main(m)
}

// A trial prepares its input, and returns the step that must refuse it. Its process ends with it, and frees all.
type trial func(context.Context, *mockbroker.Cluster) (step func() error, err error)

type outcome struct {
	Refusal   string
	Allocated uint64
}

func role() child.Role[string, outcome] {
	return child.Role[string, outcome]{Name: "limits", Main: func(_ context.Context, name string, emit func(outcome)) error {
		ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
		defer cancel()
		cluster, err := mockbroker.Start(mockbroker.Options{})
		if err != nil {
			return err
		}
		defer cluster.Close()
		step := func() error { return fmt.Errorf("allocated %p", make([]byte, bombBytes)) }
		if err = cluster.CreateTopic(topic, 1); err == nil && name != takeTheBait {
			step, err = cases()[name].trial(ctx, cluster)
		}
		if err := errors.Join(err, capMemory()); err != nil {
			return err
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		refusal := step()
		runtime.ReadMemStats(&after)
		emit(outcome{fmt.Sprintf("%.2000v", refusal), after.TotalAlloc - before.TotalAlloc + max(after.StackSys, before.StackSys) - before.StackSys})
		return ctx.Err()
	}}
}

func runCase(t *testing.T, name string) (o outcome, err error) {
	p, err := role().Start(t.TempDir(), name, func(got outcome) { o = got })
	require.NoError(t, err)
	err = p.Stop()
	return o, err
}

func TestInputPastALimitIsRefusedBeforeItIsAllocated(t *testing.T) {
	all := cases()
	// A bomb is decompressed up to the limit, which takes long with these codecs under the race detector.
	for _, name := range testrun.Size([]string{"a client gets a zlib bomb", "a client gets an LZ4 bomb"}, nil) {
		delete(all, name)
	}
	for name, c := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o, err := runCase(t, name)
			require.NoError(t, err)
			t.Logf("allocated %d KiB", o.Allocated>>10)
			require.Regexp(t, c.refusal, o.Refusal)
			require.Less(t, o.Allocated, uint64(allowance))
		})
	}
}
