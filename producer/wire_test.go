package producer_test

import (
	"context"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/remoting"
)

// These tests use a stub as the broker, for what the mock does not show or does not do.

func TestASystemErrorFromABusyStoreMeansNotStored(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		addr := stubServer(h, func(req *remoting.Command) *remoting.Command {
			if req.Code != protocol.ReqSend {
				return &remoting.Command{}
			}
			return &remoting.Command{Code: protocol.SystemError, Remark: "[PC_SYNCHRONIZED]broker busy, start flow control for a while"}
		})
		routeBy(h, func() []byte { return routeOver(testenv.Broker{Name: "broker-a", Addr: addr}) })

		p := newProducer(h, producer.Options{})
		_, err := p.Send(h.Ctx, message("x"))
		require.ErrorContains(t, err, "broker busy")
		assert.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
		assert.EqualValues(t, 2, p.Stats().Retries)
	})
}

func TestNoWaitStoreIsInTheHeaderOfASingleMessageAndOfABatch(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		headers := make(chan protocol.SendRequest, 1)
		addr := stubServer(h, func(req *remoting.Command) *remoting.Command {
			if req.Code == protocol.ReqSend {
				var header protocol.SendRequest
				assert.NoError(t, protocol.DecodeFields(req.Fields, &header))
				headers <- header
			}
			return protocol.NewCommand(protocol.Success, &protocol.SendResponse{OffsetIDs: "1"}, nil)
		})
		routeBy(h, func() []byte { return routeOver(testenv.Broker{Name: "broker-a", Addr: addr}) })

		p := newProducer(h, producer.Options{})
		for noWait, want := range map[bool]string{false: "", true: "false"} {
			msg := message("x")
			msg.NoWaitStore = noWait
			for _, msgs := range [][]*rocketmq.Message{{msg}, {msg, msg}} {
				_, err := p.SendBatch(h.Ctx, msgs)
				require.NoError(t, err)
				header := <-headers
				require.Equal(t, len(msgs) > 1, header.Batch)
				assert.Equal(t, want, rocketmq.SystemProperties(header.Properties).Get(protocol.PropWait), "%d messages", len(msgs))
			}
		}
	})
}

func TestACheckForTheMessageOfAnotherGroupIsNotDecided(t *testing.T) {
	inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
		joined := make(chan *remoting.Conn, 16)
		decided := make(chan string, 2)
		addr := serveAt(h, func(conn *remoting.Conn, req *remoting.Command) {
			_ = conn.Reply(req, &remoting.Command{}) // the client may have gone
			switch req.Code {
			case protocol.ReqHeartbeat:
				joined <- conn
			case protocol.ReqEndTransaction:
				decided <- req.Fields.Get("msgId")
			}
		})
		routeBy(h, func() []byte { return routeOver(testenv.Broker{Name: "broker-a", Addr: addr}) })

		opts := checking(producer.TxCommit)
		opts.CheckTransaction = func(_ context.Context, half *rocketmq.Received) (producer.TxState, error) {
			assert.Equal(t, "of-"+opts.Group, half.ID)
			return producer.TxCommit, nil
		}
		p := newProducer(h, opts)
		conn := <-joined
		for _, group := range []string{"other", opts.Group} {
			require.NoError(t, conn.Oneway(h.Ctx, checkRequest(group, "of-"+group)))
		}
		assert.Equal(t, "of-"+opts.Group, <-decided)
		require.NoError(t, p.Close(h.Ctx)) // waits for the checks that run
		assert.Empty(t, decided)
	})
}

// checkRequest returns a broker's transaction check for a half message of a producer group.
func checkRequest(group, id string) *remoting.Command {
	props := protocol.AppendProperty(nil, protocol.PropID, id)
	props = protocol.AppendProperty(props, protocol.PropProducerGroup, group)
	host := netip.MustParseAddrPort("127.0.0.1:1")
	half := protocol.Record{Topic: []byte(topic), Body: []byte("x"), Properties: props, BornHost: host, StoreHost: host}
	return protocol.NewCommand(protocol.ReqCheckTransaction, &protocol.CheckTransactionRequest{}, half.Append(nil))
}
