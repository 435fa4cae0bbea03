package mockbroker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/conformance"
	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestMain(m *testing.M) { testrun.Main(m) }

func eachVersion(t *testing.T, body func(*testing.T, mockbroker.Version)) {
	t.Parallel()
	for _, v := range []mockbroker.Version{mockbroker.V4, mockbroker.V5} {
		t.Run(v.String(), func(t *testing.T) {
			t.Parallel()
			body(t, v)
		})
	}
}

func TestConformanceCoversEveryRequestThatIsServed(t *testing.T) {
	eachVersion(t, func(t *testing.T, v mockbroker.Version) {
		opts := mockenv.Options(v)
		opts.DelayLevels = slices.Repeat([]time.Duration{time.Second}, 18)
		opts.DelayLevels[1] = 3 * time.Second
		h := harness.OnMock(t, opts)

		covered := conformance.Run(t, h)

		t.Log(covered.Cases, "cases")
		broker, nameServer := mockbroker.ServedCodes()
		for _, code := range broker {
			assert.True(t, covered.BrokerCodes[code], "no case sends a broker request %d", code)
		}
		for _, code := range nameServer {
			assert.True(t, covered.NameServerCodes[code], "no case sends a name server request %d", code)
		}
	})
}

func TestAccessControlConforms(t *testing.T) {
	eachVersion(t, func(t *testing.T, v mockbroker.Version) {
		opts := mockbroker.Options{Version: v, Accounts: []mockbroker.Account{{AccessKey: conformance.Admin, SecretKey: conformance.Secret, Admin: true}}}
		for key, right := range map[string]mockbroker.Right{
			conformance.Publisher: mockbroker.Publish, conformance.Subscriber: mockbroker.Subscribe, conformance.Inspector: mockbroker.Inspect,
		} {
			rights := map[string]mockbroker.Right{conformance.Granted: right}
			opts.Accounts = append(opts.Accounts, mockbroker.Account{AccessKey: key, SecretKey: conformance.Secret, Topics: rights, Groups: rights})
		}
		h := harness.OnMock(t, opts)
		t.Log(conformance.RunAccess(t, h).Cases, "cases")
	})
}

func TestOperationsConform(t *testing.T) {
	eachVersion(t, func(t *testing.T, v mockbroker.Version) {
		h := harness.OnMock(t, mockbroker.Options{Version: v})
		t.Log(conformance.RunOperations(t, h).Cases, "cases")
	})
}

func TestReplicaConforms(t *testing.T) {
	eachVersion(t, func(t *testing.T, v mockbroker.Version) {
		h := harness.OnMock(t, mockbroker.Options{Version: v, Replicas: true})
		t.Log(conformance.RunReplica(t, h, h.Mock.Replica(0).Addr()).Cases, "cases")
	})
}
