package harness

import (
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// Ask makes a request of q's master, which must succeed.
func (h *Harness) Ask(q rocketmq.Queue, req *remoting.Command) *remoting.Command {
	h.T.Helper()
	ctx, cancel := patient()
	defer cancel()
	resp, err := h.Client.CallMaster(ctx, q, req)
	require.NoError(h.T, err)
	return resp
}

// End returns the offset of q's next message.
func (h *Harness) End(q rocketmq.Queue) int64 {
	h.T.Helper()
	ctx, cancel := patient()
	defer cancel()
	end, err := h.Client.MaxOffset(ctx, q)
	require.NoError(h.T, err)
	return end
}

// Committed returns the group's offset on the broker, or -1 if it has none.
func (h *Harness) Committed(q rocketmq.Queue) int64 {
	h.T.Helper()
	ctx, cancel := patient()
	defer cancel()
	addr, err := h.Client.Master(ctx, q)
	require.NoError(h.T, err)
	offset, found, err := h.Client.CommittedAt(ctx, addr, h.Group, q)
	require.NoError(h.T, err)
	if !found {
		return -1
	}
	return offset
}

// SetCommitted stores the group's offset on the broker, which must know the group.
func (h *Harness) SetCommitted(q rocketmq.Queue, offset int64) {
	h.T.Helper()
	ctx, cancel := patient()
	defer cancel()
	addr, err := h.Client.Master(ctx, q)
	require.NoError(h.T, err)
	require.NoError(h.T, h.Client.CommitAt(ctx, addr, h.Group, q, offset))
}

// RunningInfo asks a member of the group for its state, by way of the broker of the first of Queues.
func (h *Harness) RunningInfo(clientID string, stacks bool) protocol.RunningInfo {
	h.T.Helper()
	header := protocol.RunningInfoRequest{Group: h.Client.Namespace().Wrap(h.Group), ClientID: clientID, Stacks: stacks}
	resp := h.Ask(h.Queues[0], protocol.NewCommand(protocol.ReqRunningInfo, &header, nil))
	info, err := protocol.Unmarshal[protocol.RunningInfo](resp.Body)
	require.NoError(h.T, err)
	return info
}
