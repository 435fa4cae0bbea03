package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/remoting"
)

// A broker passes on a member's running info as it came, with the member's version.
func TestAConsumersAnswerDoesNotChangeItsBrokersVersion(t *testing.T) {
	t.Parallel()
	const runningInfo = 307
	addr := stub(t, func(_ int32, req *remoting.Command) *remoting.Command {
		if req.Code == runningInfo {
			return &remoting.Command{Version: protocol.FirstV5Version}
		}
		return &remoting.Command{Version: protocol.FirstV5Version - 1}
	})
	c, ctx := open(t, rocketmq.Config{NameServers: []string{addr}}, cluster.Options{}), testenv.Context(t)
	_, err := c.Call(ctx, addr, &remoting.Command{Code: runningInfo})
	require.NoError(t, err)

	isV5, err := c.IsV5(ctx, addr)

	require.NoError(t, err)
	assert.False(t, isV5)
}
