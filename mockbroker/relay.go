package mockbroker

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
	"github.com/rocketmq/rocketmq/remoting"
)

// How long a broker waits for a client that it has asked something.
const (
	clientPatience = 10 * time.Second
	statusPatience = 5 * time.Second
)

// passReply hands a reply to the producer that waits for it, and stores it whatever comes of that.
func (b *broker) passReply(r *request, h *protocol.SendRequest, rec *protocol.Record, answer protocol.SendResponse) *remoting.Command {
	if b.Version == V5 {
		b.set(rec, protocol.PropRegion, region, protocol.PropTraceOn, "true")
	}
	pushed, requester := *rec, store.Property(rec, protocol.PropReplyTo)
	answer.OffsetIDs = "0"
	if b.put(rec) == nil {
		answer.OffsetIDs, answer.QueueOffset = offsetID(rec), rec.QueueOffset
	}
	if requester == "" {
		return refuse(protocol.SystemError, "reply message properties[%s] is null", protocol.PropReplyTo)
	}
	var conn *remoting.Conn
	for _, g := range b.producers {
		if conn = g.find(requester); conn != nil {
			break
		}
	}
	if conn == nil {
		return refuse(protocol.SystemError, "push reply message fail, channel of <%s> not found.", requester)
	}
	b.set(&pushed, "PUSH_REPLY_TIME", strconv.FormatInt(b.now(), 10))
	push := protocol.PushReplyRequest{SendRequest: *h, BornHost: javaAddr(r.conn.RemoteAddr()), StoreHost: javaAddr(b.server.addr), StoreTime: b.now()}
	push.Properties, push.MaxReconsumes, push.Broker = string(pushed.Properties), nil, ""
	cmd := protocol.NewCommand(protocol.ReqPushReply, &push, r.Body)
	cmd.Fields = append(cmd.Fields, remoting.Field{Key: "unitMode", Value: "false"})
	b.server.spawn(func(ctx context.Context) {
		if resp, err := b.server.ask(ctx, conn, cmd, clientPatience); err != nil || resp.Code != protocol.Success {
			r.reply(refuse(protocol.SystemError, "push reply message to %sfail.", requester))
		} else {
			r.reply(protocol.NewCommand(protocol.Success, &answer, nil))
		}
	})
	return nil
}

// relay passes a request on to one consumer, and its answer back.
func (b *broker) relay(r *request, group, clientID string, cmd *remoting.Command) *remoting.Command {
	var conn *remoting.Conn
	if g := b.consumers[group]; g != nil {
		conn = g.find(clientID)
	}
	if conn == nil {
		return refuse(protocol.SystemError, "The Consumer <%s> <%s> not online", group, clientID)
	}
	b.server.spawn(func(ctx context.Context) {
		resp, err := b.server.ask(ctx, conn, cmd, clientPatience)
		if errors.Is(err, context.DeadlineExceeded) {
			resp = refuse(protocol.ConsumeTimeout, "consumer <%s> <%s> Timeout: %v", group, clientID, err)
		} else if err != nil {
			resp = refuse(protocol.SystemError, "invoke consumer <%s> <%s> Exception: %v", group, clientID, err)
		}
		r.reply(resp)
	})
	return nil
}

func (b *broker) runningInfo(r *request, h *protocol.RunningInfoRequest) *remoting.Command {
	return b.relay(r, h.Group, h.ClientID, &remoting.Command{Code: r.Code, Fields: r.Fields})
}

func (b *broker) consumeDirectly(r *request, h *protocol.ConsumeDirectlyRequest) *remoting.Command {
	_, logOffset, err := protocol.ParseOffsetID(h.OffsetID)
	if err != nil {
		return failure(err)
	}
	rec, err := b.store.At(logOffset)
	if err != nil {
		return failure(err)
	}
	h.Broker = b.name
	return b.relay(r, h.Group, h.ClientID, protocol.NewCommand(r.Code, h, rec.Append(nil)))
}

// consumerStatus asks a group's members for their offsets, and leaves out those that do not answer.
func (b *broker) consumerStatus(r *request, h *protocol.ConsumerStatusRequest) *remoting.Command {
	g := b.consumers[h.Group]
	if g == nil {
		return refuse(protocol.SystemError, "No Any Consumer online in the consumer group: [%s]", h.Group)
	}
	members := slices.DeleteFunc(slices.Clone(g.clients), func(c client) bool { return h.ClientID != "" && c.ClientID != h.ClientID })
	b.server.spawn(func(ctx context.Context) {
		all := protocol.ConsumerStatus{Clients: map[string]protocol.QueueMap[int64]{}, Queues: protocol.QueueMap[int64]{}}
		for _, c := range members {
			ask := protocol.NewCommand(protocol.ReqClientStatus, &protocol.ConsumerStatusRequest{Topic: h.Topic, Group: h.Group}, nil)
			if resp, err := b.server.ask(ctx, c.conn, ask, statusPatience); err == nil && resp.Code == protocol.Success {
				if status, err := protocol.Unmarshal[protocol.ConsumerStatus](resp.Body); err == nil {
					all.Clients[c.ClientID] = status.Queues
				}
			}
		}
		r.reply(successWith(all))
	})
	return nil
}
