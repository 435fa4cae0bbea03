package interop

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// StartJavaProducer starts a Java producer that ends with the test. Like the other Java clients here, it runs in the
// shared JVM and uses the harness's name servers unless it is given others.
func StartJavaProducer(h *harness.Harness, opts JavaProducerOptions) *JavaProducer {
	h.T.Helper()
	aim(h, &opts.JavaConfig)
	return startForTest(h.T, SharedJava(h.T, lineOf(h)).NewProducer, opts)
}

// StartJavaPush starts a Java push consumer that ends with the test.
func StartJavaPush(h *harness.Harness, opts JavaPushOptions) *JavaPush {
	h.T.Helper()
	aim(h, &opts.JavaConfig)
	return startForTest(h.T, SharedJava(h.T, lineOf(h)).NewPush, opts)
}

// StartJavaPull starts a Java lite pull consumer that ends with the test.
func StartJavaPull(h *harness.Harness, opts JavaPullOptions) JavaPull {
	h.T.Helper()
	aim(h, &opts.JavaConfig)
	return startForTest(h.T, SharedJava(h.T, lineOf(h)).NewPull, opts)
}

// JavaReadAll returns all that Java reads in a topic, once that is at least n messages.
func JavaReadAll(h *harness.Harness, topic string, n int) []JavaReceived {
	h.T.Helper()
	j, read := SharedJava(h.T, lineOf(h)), JavaRead{Topic: topic}
	aim(h, &read.JavaConfig)
	ctx := testenv.Context(h.T)
	var got []JavaReceived
	err := retry(ctx, 200*time.Millisecond, func() (err error) {
		if got, err = j.ReadAll(ctx, read); err == nil && len(got) < n {
			err = fmt.Errorf("%s holds %d of %d messages", topic, len(got), n)
		}
		return err
	})
	require.NoError(h.T, err)
	return got
}

// MQAdmin returns what the line's mqadmin prints.
func MQAdmin(h *harness.Harness, args ...string) (out string) {
	h.T.Helper()
	// It allows a request 3 to 5 s, its own warming up included, which a busy machine can use up.
	testenv.Await(h.T, args[0]+" to beat its own timeout", func() bool {
		var err error
		out, err = runMQAdmin(testenv.Context(h.T), lineOf(h), h.NameServers, args...)
		require.NoError(h.T, err)
		return !strings.Contains(out, "RemotingTimeoutException") && !strings.Contains(out, "RemotingConnectException")
	})
	return out
}

// Await returns the deliveries once there are at least n.
func (c *JavaPush) Await(t testing.TB, n int) []JavaDelivery {
	t.Helper()
	testenv.Await(t, fmt.Sprintf("%d deliveries to Java", n), func() bool { return len(c.Deliveries()) >= n })
	return c.Deliveries()
}

// JavaSubscribe returns the options of a member of group that reads all of topic from its start.
func JavaSubscribe(group, topic string) JavaConsumerOptions {
	return JavaConsumerOptions{JavaConfig: JavaConfig{Group: group}, Subscriptions: []JavaSubscription{{Topic: topic}}}
}

func aim(h *harness.Harness, cfg *JavaConfig) {
	if cfg.NameServers == nil {
		cfg.NameServers = h.NameServers
	}
}

func startForTest[O any, C interface{ Close(context.Context) error }](t testing.TB, start func(context.Context, O) (C, error), opts O) C {
	t.Helper()
	c, err := start(testenv.Context(t), opts)
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
		defer cancel()
		require.NoError(t, c.Close(ctx))
	})
	return c
}
