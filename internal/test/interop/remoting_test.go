package interop

import (
	"crypto/tls"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/remoting"
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

func TestRemotingTalksToRealServers(t *testing.T) {
	t.Parallel()
	OnBothLines(t, func(t *testing.T, h *harness.Harness) {
		loop := eventloop.New()
		defer loop.Close()
		for name, opts := range map[string]remoting.Options{
			"net":       {},
			"eventloop": {Transport: loop},
			"tls":       {TLS: &tls.Config{InsecureSkipVerify: true}}, // the server signs its own certificate
		} {
			t.Run(name, func(t *testing.T) {
				opts.MaxFrameBytes = 17 << 20
				dial := func(addr string) *remoting.Conn {
					c, err := remoting.Dial(testenv.Context(t), addr, opts)
					require.NoError(t, err)
					t.Cleanup(func() { c.Close() })
					return c
				}
				remotingCalls(t, dial(h.NameServers[0]))
				remotingLimits(t, dial(h.Brokers[0].Addr))
			})
		}
	})
}

func remotingCalls(t *testing.T, c *remoting.Conn) {
	const getRoute, topicNotFound = 105, 17
	ctx := testenv.Context(t)
	var callers sync.WaitGroup
	for i := range 200 {
		callers.Go(func() {
			topic := fmt.Sprintf("\"\\\x01\v\n消息😀/%d.", i)
			req := &remoting.Command{Code: getRoute, Encoding: remoting.Encoding(i % 2), Fields: remoting.Fields{{Key: "topic", Value: topic}}}
			assert.NoError(t, c.Oneway(ctx, req))
			if resp, err := c.Call(ctx, req); assert.NoError(t, err) {
				assert.EqualValues(t, topicNotFound, resp.Code)
				assert.Contains(t, resp.Remark, topic)
				assert.Equal(t, "JAVA", resp.Language)
			}
		})
	}
	callers.Wait()
}

// remotingLimits needs a broker: a 4.9 name server never answers a code that it does not know.
func remotingLimits(t *testing.T, c *remoting.Conn) {
	const notSupported = 3
	resp, err := c.Call(testenv.Context(t), &remoting.Command{Code: 7654321})
	require.NoError(t, err)
	assert.EqualValues(t, notSupported, resp.Code)
	assert.Contains(t, resp.Remark, "7654321", "a code over 16 bits arrives whole")

	// The default MaxFrameBytes is the server's limit to the byte.
	req := &remoting.Command{Code: 9999}
	empty, err := req.AppendBinary(nil)
	require.NoError(t, err)
	req.Body = make([]byte, 16<<20-len(empty))
	_, err = c.Call(testenv.Context(t), req)
	require.NoError(t, err)

	req.Body = append(req.Body, 0)
	_, err = c.Call(testenv.Context(t), req)
	require.Error(t, err)
	assert.ErrorIs(t, err, c.Err())
}
