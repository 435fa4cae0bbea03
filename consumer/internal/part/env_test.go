package part_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
)

func TestMain(m *testing.M) { testrun.Main(m) }

func newEnv(t *testing.T, cfg rocketmq.Config, group string, onError func(error)) *part.Env {
	cfg.Discover = func(context.Context) ([]string, error) { return nil, errors.New("the test has no name server") }
	client, err := cluster.New(cfg, cluster.Options{OnError: onError})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close(context.Background())) })
	return part.NewEnv(client, group)
}

func TestTheGroupsNamesCarryTheNamespaceOnce(t *testing.T) {
	for _, group := range []string{"billing", "ns%billing"} {
		env := newEnv(t, rocketmq.Config{Namespace: "ns"}, group, nil)
		assert.Equal(t, "ns%billing", env.WireGroup())
		assert.Equal(t, "%RETRY%billing", env.RetryTopic())
	}
}

func TestFailuresAreReportedDuringCloseButNotAfterIt(t *testing.T) {
	var reported []error
	env := newEnv(t, rocketmq.Config{}, "billing", func(err error) { reported = append(reported, err) })
	env.Life.EndDraining()
	env.Faults.Fail(fault.OpCommit, rocketmq.Queue{}, assert.AnError)
	env.Life.End()
	env.Faults.Fail(fault.OpUnlock, rocketmq.Queue{}, assert.AnError)
	assert.Equal(t, []error{&rocketmq.OpError{Op: fault.OpCommit, Err: assert.AnError}}, reported)
}

func TestAResetIsLoggedAndIsNoFault(t *testing.T) {
	var log strings.Builder
	cfg := rocketmq.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}
	env := newEnv(t, cfg, "billing", func(err error) { t.Errorf("OnError got %v", err) })
	q := rocketmq.Queue{Topic: "orders", Broker: "broker-a", ID: 2}
	env.LogReset(q, 7)
	for _, want := range []string{"level=INFO", "group=billing", q.String(), "offset=7"} {
		assert.Contains(t, log.String(), want)
	}
}
