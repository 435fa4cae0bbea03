package main

import (
	"testing"

	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/internal/test/suite/scripts"
	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestMain(m *testing.M) { testrun.Main(m) }

// Each script has a mock cluster of its own, which it may break.
func TestScripts(t *testing.T) {
	t.Parallel()
	for _, version := range []mockbroker.Version{mockbroker.V5, mockbroker.V4} {
		t.Run(version.String(), func(t *testing.T) {
			t.Parallel()
			start := func(t testing.TB) *harness.Harness { return harness.OnMock(t, mockenv.Options(version)) }
			scripts.Run(t, scripts.Cluster{Harness: start, Mock: true, V5: version == mockbroker.V5})
		})
	}
}

// These clusters are like the real secured ones, and the scripts take the same steps on them.
func TestScriptsWithAccessControl(t *testing.T) {
	t.Parallel()
	id := operating.NewIdentity(t)
	everything := map[string]mockbroker.Right{"*": mockbroker.Publish | mockbroker.Subscribe | mockbroker.Inspect}
	opts := mockenv.Options(mockbroker.V5)
	opts.Brokers = 1
	opts.TLS = id.TLS
	opts.Accounts = []mockbroker.Account{
		{AccessKey: operating.Root.AccessKey, SecretKey: operating.Root.SecretKey, Admin: true},
		{AccessKey: operating.App.AccessKey, SecretKey: operating.App.SecretKey, Topics: everything, Groups: everything},
		{AccessKey: operating.Narrow.AccessKey, SecretKey: operating.Narrow.SecretKey},
	}
	start := func(t testing.TB) *harness.Harness { return operating.Secured(harness.OnMock(t, opts), id) }
	scripts.Run(t, scripts.Cluster{Harness: start, Identity: &id, V5: true})
}
