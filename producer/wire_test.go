package producer_test

import (
	"context"
	"errors"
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

// The answers are those of RocketMQ 4.9.7, 5.1.4 and 5.5.1.
func TestOnlyAnAnswerFromBeforeTheAppendMeansNotStored(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		when   string
		code   int32
		remark string
		may    bool
	}{
		{"4.9 DLedger's quorum timed out", 1, "[PC_SYNCHRONIZED]broker busy, start flow control for a while", true},
		{"5.x DLedger appended a part of a batch", 2, "[PC_SYNCHRONIZED]broker busy, start flow control for a while", true},
		{"5.x DLedger's quorum timed out", 1, "in-sync replicas not enough", true},
		{"DLedger's term changed", 1, "UNKNOWN_ERROR", true},
		{"a proxy lost the broker's answer", -1, "", true},
		{"a later release has a new code", 9999, "", true},

		{"the request waited too long", 2, "[TIMEOUT_CLEAN_QUEUE]broker busy, start flow control for a while", false},
		{"the page cache is busy", 2, "[REJECTREQUEST]system busy, start flow control for a while", false},
		{"the broker is a replica", 14, "service not available now.", false},
		{"the broker is read-only", 16, "the broker[127.0.0.1] sending message is forbidden", false},
		{"4.9 denies the send", 1, "org.apache.rocketmq.acl.common.AclException: No accessKey is configured", false},
		{"4.9 lacks the queue", 1, "request queueId[9] is illegal, TopicConfig", false},
		{"the topic does not exist", 17, "topic[orders] not exist, apply first please!", false},
		{"the timer wheel is off", 1, "accurate timer message is not enabled, timerWheelEnable is false", false},
		{"the server shuts down", 1500, "please go away", false},
		{"a static topic's queue moved", 501, "orders-0 does not exit in request process of current broker", false},
	} {
		t.Run(c.when, func(t *testing.T) {
			inBubble(t, mockbroker.Options{}, func(t *testing.T, h *harness.Harness) {
				addr := stubServer(h, func(req *remoting.Command) *remoting.Command {
					if req.Code != protocol.ReqSend {
						return &remoting.Command{}
					}
					return &remoting.Command{Code: c.code, Remark: c.remark}
				})
				routeBy(h, func() []byte { return routeOver(testenv.Broker{Name: "broker-a", Addr: addr}) })

				_, err := newProducer(h, producer.Options{}).Send(h.Ctx, message("x"))
				var refusal *rocketmq.BrokerError
				require.ErrorAs(t, err, &refusal)
				assert.Equal(t, c.may, errors.Is(err, rocketmq.ErrOutcomeUnknown), err)
			})
		})
	}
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
