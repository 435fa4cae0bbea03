package interop

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/remoting"
)

const codeSetRequestMode = 401

// popModeRequest is what "mqadmin setConsumeMode -m POP" sends: every member pops all queues. It takes wire names.
func popModeRequest(group, topic string) *remoting.Command {
	body, _ := json.Marshal(map[string]string{"consumerGroup": group, "topic": topic, "mode": "POP"}) // text cannot fail
	return &remoting.Command{Code: codeSetRequestMode, Body: body}
}

// SetPopMode has every master tell the group's Java members to pop the topic, which must exist. It takes wire names.
func (c *Cluster) SetPopMode(ctx context.Context, group, topic string) error {
	masters, err := c.masters(ctx)
	if err != nil {
		return err
	}
	for _, b := range masters {
		if _, err := c.callAddr(ctx, b.ListenAddr, popModeRequest(group, topic)); err != nil {
			return fmt.Errorf("set the POP mode on %s: %w", b.Name, err)
		}
	}
	return nil
}

// SetPopMode is [Cluster.SetPopMode] for the cluster of a harness, real or mock.
func SetPopMode(h *harness.Harness, group, topic string) {
	h.T.Helper()
	for _, b := range h.Brokers {
		h.AskAt(b.Addr, popModeRequest(group, topic))
	}
}

// StartJavaPop sets the POP mode for the group and its topics, and starts a Java push consumer that ends with the test.
// It returns once that consumer pops each of the topics. They must exist, and opts must name the group.
func StartJavaPop(h *harness.Harness, opts JavaPushOptions) *JavaPush {
	h.T.Helper()
	require.NotEmpty(h.T, opts.Group, "the mode is set for a group")
	ns := protocol.Namespace(opts.Namespace)
	for _, s := range opts.Subscriptions {
		SetPopMode(h, ns.Wrap(opts.Group), ns.Wrap(s.Topic))
	}
	opts.Pop = true
	c := StartJavaPush(h, opts)
	ctx := testenv.Context(h.T)
	for _, s := range opts.Subscriptions {
		testenv.Await(h.T, "Java to pop "+s.Topic, func() bool {
			queues, err := c.Popped(ctx, s.Topic)
			require.NoError(h.T, err)
			if len(queues) == 0 { // a broker assigns nothing until it has had a heartbeat
				require.NoError(h.T, c.Rebalance(ctx))
			}
			return len(queues) > 0
		})
	}
	return c
}
