package mockbroker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// Op is a kind of request.
type Op int

// The kinds of request that a fault can single out.
const (
	AnyOp          Op = iota
	Send              // of any kind; a batch is one request
	Pull              // together with any offset that it carries
	SendBack          // a consumer sends a failed message back
	Commit            // a request that only stores an offset
	QueryOffset       // for a group's stored offset
	Heartbeat         // from a producer or consumer
	Lock              // takes or renews queue locks; unlocking is not included
	EndTransaction    // a decision, or the answer to a check
	Route             // served by name servers
	Pop               // a pop, or a notification: the request that waits until there is something to pop
	Ack               // of popped messages: a single ack, a batch of them, or a change of the invisible time
)

// Effect is what a fault does to a request.
type Effect int

// These are the effects of a fault. Only NoEffect, LoseReply and NotDurable let the request be carried out.
const (
	NoEffect   Effect = iota // counts the request, and applies the fault's Delay
	Busy                     // answers "system busy", code 2
	Denied                   // answers as access control does
	Fail                     // answers "system error", code 1
	Hang                     // never answers
	Disconnect               // closes the connection
	LoseReply                // carries the request out and never answers
	NotDurable               // stores a send or send-back, and answers that the flush timed out
)

// A Fault chooses requests, and makes them fail or wait.
//
// With a Delay, later requests overtake the delayed one, as they can on a real broker. The closing of the connection
// can overtake it too. So a delayed heartbeat can register a client that has already left. That client then stays a
// member until Options.MemberTimeout.
type Fault struct {
	// Op is the kind of request. The default is any kind.
	Op Op
	// Topic and Group limit the fault to the requests that name them. The default is any topic and any group. If there is
	// a namespace, include it in the names.
	//
	// A pull of retries has the topic "%RETRY%group". For Send and EndTransaction, Group is the producer's. With POP, a
	// request about one retried message has the topic "%RETRY%group_topic", but a batch of acknowledgements has the
	// plain topic.
	Topic, Group string
	// Skip is how many matching requests to let through first. The default is none.
	Skip int
	// Times is how many requests the fault hits. By default it hits all, until you clear it.
	Times int
	// Delay is how long a request waits before the Effect, in real time. The default is no delay.
	Delay time.Duration
	// Effect is what happens to the request. The default is NoEffect.
	Effect Effect
}

// An Injection is a Fault that has been injected into a server. It is safe for concurrent use.
type Injection struct {
	server *Server
	fault  Fault

	// Guarded by server.mu.
	matched int
	hit     chan struct{} // closed at the next hit; nil while nobody waits
}

// Inject applies a fault to this server, until the fault is cleared or has hit its Times. It also lasts through a
// restart. If several faults hit one request, their delays add up, and the oldest one that has an Effect decides.
func (s *Server) Inject(f Fault) *Injection {
	s.mu.Lock()
	defer s.mu.Unlock()
	in := &Injection{server: s, fault: f}
	s.injections = append(s.injections, in)
	return in
}

// Hits returns how many requests the fault has hit. A request counts when it arrives, before any Delay.
func (in *Injection) Hits() int {
	in.server.mu.Lock()
	defer in.server.mu.Unlock()
	return in.hits()
}

func (in *Injection) hits() int { return max(in.matched-in.fault.Skip, 0) }

// Wait returns once the fault has hit n requests, or else an error that matches the context's.
func (in *Injection) Wait(ctx context.Context, n int) error {
	for {
		in.server.mu.Lock()
		if in.hit == nil {
			in.hit = make(chan struct{})
		}
		hits, next := in.hits(), in.hit
		in.server.mu.Unlock()
		if hits >= n {
			return nil
		}
		select {
		case <-next:
		case <-ctx.Done():
			return fmt.Errorf("the fault hit %d of %d requests: %w", hits, n, ctx.Err())
		}
	}
}

// Clear ends the fault. Requests that it has hung stay unanswered.
func (in *Injection) Clear() {
	s := in.server
	s.mu.Lock()
	defer s.mu.Unlock()
	s.injections = slices.DeleteFunc(s.injections, func(other *Injection) bool { return other == in })
}

// strikes counts r if it matches, and reports whether the fault applies to it.
func (in *Injection) strikes(r *request) bool {
	f := &in.fault
	if f.Times > 0 && in.hits() >= f.Times || f.Op != AnyOp && f.Op != opOf(r.Code) {
		return false
	}
	if f.Topic != "" || f.Group != "" {
		topics, groups := namesIn(r.Command)
		if f.Topic != "" && !slices.Contains(topics, f.Topic) || f.Group != "" && !slices.Contains(groups, f.Group) {
			return false
		}
	}
	in.matched++
	if in.hits() == 0 {
		return false
	}
	if in.hit != nil {
		close(in.hit)
		in.hit = nil
	}
	return true
}

func (s *Server) serveWithFaults(r *request) {
	var delay time.Duration
	for _, in := range s.injections {
		if in.strikes(r) {
			delay, r.effect = delay+in.fault.Delay, cmp.Or(r.effect, in.fault.Effect)
		}
	}
	if delay <= 0 {
		s.serveWithEffect(r)
		return
	}
	r.delayed = true
	s.spawn(func(ctx context.Context) {
		select {
		case <-ctx.Done():
		case <-time.After(delay):
			s.locked(func() { s.serveWithEffect(r) })
		}
	})
}

func (s *Server) serveWithEffect(r *request) {
	switch r.effect {
	case Busy:
		r.reply(refuse(protocol.SystemBusy, "[OVERLOAD]system busy, start flow control for a while"))
	case Denied:
		r.reply(s.cluster.opts.Version.denied("no permission (injected fault)"))
	case Fail:
		r.reply(refuse(protocol.SystemError, "injected fault"))
	case Hang:
	case Disconnect:
		s.drop(r.conn)
	default:
		r.reply(s.role.serve(r))
	}
}

func opOf(code int32) Op {
	switch code {
	case protocol.ReqSendV1, protocol.ReqSend, protocol.ReqSendBatch, protocol.ReqSendReplyV1, protocol.ReqSendReply:
		return Send
	case protocol.ReqPull, protocol.ReqLitePull:
		return Pull
	case protocol.ReqSendBack:
		return SendBack
	case protocol.ReqUpdateOffset:
		return Commit
	case protocol.ReqQueryOffset:
		return QueryOffset
	case protocol.ReqHeartbeat:
		return Heartbeat
	case protocol.ReqLock:
		return Lock
	case protocol.ReqEndTransaction:
		return EndTransaction
	case protocol.ReqRoute:
		return Route
	case protocol.ReqPop, protocol.ReqNotification:
		return Pop
	case protocol.ReqAck, protocol.ReqBatchAck, protocol.ReqChangeInvisible:
		return Ack
	}
	return AnyOp
}

// namesIn returns the topics and groups that a request names. A body that cannot be read names none.
func namesIn(cmd *remoting.Command) (topics, groups []string) {
	switch cmd.Code {
	case protocol.ReqHeartbeat:
		beat, _ := protocol.Unmarshal[protocol.Heartbeat](cmd.Body)
		for _, p := range beat.Producers {
			groups = append(groups, p.Group)
		}
		for _, c := range beat.Consumers {
			groups = append(groups, c.Group)
			for _, sub := range c.Subscriptions {
				topics = append(topics, sub.Topic)
			}
		}
	case protocol.ReqLock, protocol.ReqUnlock:
		locks, _ := protocol.Unmarshal[protocol.LockRequest](cmd.Body)
		groups = append(groups, locks.Group)
		for _, q := range locks.Queues {
			topics = append(topics, q.Topic)
		}
	case protocol.ReqCheckClientConfig:
		check, _ := protocol.Unmarshal[protocol.CheckClientConfig](cmd.Body)
		topics, groups = []string{check.Subscription.Topic}, []string{check.Group}
	case protocol.ReqQueryAssignment:
		query, _ := protocol.Unmarshal[protocol.AssignmentQuery](cmd.Body)
		topics, groups = []string{query.Topic}, []string{query.Group}
	case protocol.ReqBatchAck:
		batch, _ := protocol.Unmarshal[protocol.BatchAcks](cmd.Body)
		for _, a := range batch.Acks {
			topics = append(topics, a.Topic)
			groups = append(groups, a.Group)
		}
	default:
		for _, f := range cmd.Fields {
			switch f.Key {
			case "b", "topic", "originTopic":
				topics = append(topics, f.Value)
			case "a", "group", "groupName", "producerGroup", "consumerGroup":
				groups = append(groups, f.Value)
			}
		}
	}
	return topics, groups
}
