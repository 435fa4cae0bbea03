package mockbroker_test

import (
	"crypto/tls"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testcert"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

func TestClustersInMemoryMayHaveTheSameAddressAndShareNothing(t *testing.T) {
	t.Parallel()
	opts := mockbroker.Options{InMemory: true, Addr: "192.0.2.1:9876", BrokerPort: 10911} // no socket could have that address
	first, second := harness.OnMock(t, opts), harness.OnMock(t, opts)
	assert.Equal(t, []string{"192.0.2.1:9876"}, first.NameServers)
	assert.Equal(t, "192.0.2.1:10911", second.Mock.Broker(0).Addr())

	harness.SendOne(t, first.Feeder, harness.Text(topic, "first"))
	assert.Len(t, first.Mock.Messages(topic), 1)
	assert.Empty(t, second.Mock.Messages(topic))
}

func TestInMemoryTheAddressMustBeOneIPAddress(t *testing.T) {
	t.Parallel()
	for _, addr := range []string{"localhost:9876", ":9876", "0.0.0.0:9876", "127.0.0.1"} {
		_, err := mockbroker.Start(mockbroker.Options{InMemory: true, Addr: addr})
		assert.ErrorIs(t, err, rocketmq.ErrInvalid, addr)
		assert.ErrorContains(t, err, "with InMemory, it must be one IP address and a port", addr)
	}
}

func TestInMemoryServersStopAndReturn(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		h.Push(consumer.PushOptions{}, nil)
		p := h.Producer(producer.Options{})
		harness.SendOne(t, p, harness.Text(h.Topic, "before"))
		harness.Sleep(time.Second)

		h.Mock.Broker(0).Stop()
		harness.Sleep(time.Second)
		_, err := p.Send(h.Ctx, harness.Text(h.Topic, "during"))
		require.ErrorContains(t, err, "connection refused")
		require.NoError(t, h.Mock.Broker(0).Start())
		harness.SendOne(t, p, harness.Text(h.Topic, "after"))
		assert.Equal(t, []string{"before", "after"}, harness.Bodies(h.AwaitCalls(2)))
	})
}

func TestInMemoryTLSIsCheckedAsOnSockets(t *testing.T) {
	t.Parallel()
	server, trusting := testcert.New()
	for _, allowPlain := range []bool{false, true} {
		harness.InBubble(t, mockbroker.Options{TLS: server, AllowPlain: allowPlain}, func(t *testing.T, h *harness.Harness) {
			ping := func(config *tls.Config) error {
				h.Config.TLS = config
				return h.Producer(producer.Options{}).Ping(h.Ctx)
			}
			began := time.Now()
			assert.NoError(t, ping(trusting))
			assert.ErrorContains(t, ping(&tls.Config{RootCAs: trusting.RootCAs, ServerName: "other.invalid"}), "not other.invalid")
			if allowPlain {
				assert.NoError(t, ping(nil))
			} else {
				assert.ErrorContains(t, ping(nil), "may require TLS")
			}
			assert.Less(t, time.Since(began), time.Second, "no failure was a timeout")
		})
	}
}
