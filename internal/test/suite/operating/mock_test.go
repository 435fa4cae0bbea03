package operating

import (
	"testing"

	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestMain(m *testing.M) { testrun.Main(m) }

func TestInANamespace(t *testing.T) {
	t.Parallel()
	harness.OnEachMock(t, Namespaced)
}

func TestOnASecuredCluster(t *testing.T) {
	t.Parallel()
	for _, version := range mockenv.SuiteVersions() {
		t.Run(version.String(), func(t *testing.T) {
			t.Parallel()
			const all = mockbroker.Publish | mockbroker.Subscribe | mockbroker.Inspect
			type rights = map[string]mockbroker.Right
			member := func(group string) rights { return rights{group: mockbroker.Subscribe} }
			id, opts := NewIdentity(t), mockenv.Options(version)
			opts.TLS, opts.Accounts = id.TLS, []mockbroker.Account{
				{AccessKey: Root.AccessKey, SecretKey: Root.SecretKey, Admin: true},
				{AccessKey: App.AccessKey, SecretKey: App.SecretKey, Topics: rights{"*": all}, Groups: member("*")},
				{AccessKey: Narrow.AccessKey, SecretKey: Narrow.SecretKey, Topics: rights{NarrowTopic: all &^ mockbroker.Inspect}, Groups: member(NarrowGroup)},
			}
			Security(t, Secured(harness.OnMock(t, opts), id))
		})
	}
}
