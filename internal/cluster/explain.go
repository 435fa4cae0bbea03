package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// This file words the errors of common mistakes. Each names the cause and the cure, in one line.

// An explainedError has a text of its own, and matches all that its causes match.
type explainedError struct {
	text   string
	causes []error
}

func (e *explainedError) Error() string   { return e.text }
func (e *explainedError) Unwrap() []error { return e.causes }

// Explain replaces the text of cause, where a server's own words would mislead or only repeat things.
func Explain(cause error, format string, args ...any) error {
	return &explainedError{text: fmt.Sprintf(format, args...), causes: []error{cause}}
}

// JoinErrors is like errors.Join, but its text is one line, and has equal texts once.
func JoinErrors(errs ...error) error {
	var (
		causes []error
		texts  []string
	)
	for _, err := range errs {
		if err == nil {
			continue
		}
		causes = append(causes, err)
		if text := err.Error(); !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	if len(causes) == 0 {
		return nil
	}
	return &explainedError{text: strings.Join(texts, "; "), causes: causes}
}

// A noRouteError is a name server's answer that it does not know a topic.
type noRouteError struct {
	topic   string // empty where an OpError names it
	refusal *rocketmq.BrokerError
}

func (e *noRouteError) Error() string {
	topic := "it"
	if e.topic != "" {
		topic = fmt.Sprintf("%q", e.topic)
	}
	return fmt.Sprintf("%v: the name server at %s has no route for %s; create the topic, or check its name, Config.Namespace, and that its brokers run",
		rocketmq.ErrTopicNotFound, e.refusal.Addr, topic)
}

func (e *noRouteError) Unwrap() error { return e.refusal }

// routeError is the error for a failed request for the route of topic.
func routeError(topic string, err error) error {
	var refusal *rocketmq.BrokerError
	if errors.As(err, &refusal) && refusal.Code == protocol.TopicNotExist {
		return &noRouteError{topic: topic, refusal: refusal}
	}
	return fmt.Errorf("route of topic %q: %w", topic, err)
}

// WithoutTopicName is for an error that goes into an OpError, which names the topic itself. It changes only the error for
// a topic that does not exist, and drops what has been wrapped around that.
func WithoutTopicName(err error) error {
	var noRoute *noRouteError
	if errors.As(err, &noRoute) {
		return &noRouteError{refusal: noRoute.refusal}
	}
	return err
}

// errIsBroker is matched by the error for a broker that was given as a name server.
var errIsBroker = errors.New("is a broker, and not a name server")

// explainUnsupported takes the answer of a supposed name server that it does not serve req. A proxy serves routes but
// little else, and a broker serves no routes.
func (c *Client) explainUnsupported(ctx context.Context, req *remoting.Command, refusal callResult) error {
	routeErr := refusal.err
	if req.Code != protocol.ReqRoute {
		h := protocol.TopicRequest{Topic: protocol.TemplateTopic}
		routeErr = c.ask(ctx, refusal.addr, protocol.NewCommand(protocol.ReqRoute, &h, nil)).err
	}
	if errors.Is(routeErr, rocketmq.ErrUnsupported) {
		return Explain(errors.Join(errIsBroker, refusal.err),
			"rocketmq: %s %v; give the name server's address, whose port is usually 9876", refusal.addr, errIsBroker)
	}
	return fmt.Errorf("name server: %w; if this is a proxy, give the name servers' addresses instead", refusal.err)
}

// ExplainMissingGroup takes a broker's answer protocol.GroupNotExist.
func ExplainMissingGroup(refusal error, group string) error {
	return Explain(refusal, "rocketmq: group %q does not exist, and the broker has autoCreateSubscriptionGroup=false; "+
		"create it with admin.CreateGroup or mqadmin updateSubGroup", group)
}

// ExplainRejectedPull takes the error of a Pull that a broker turns away.
func ExplainRejectedPull(refusal error) error {
	return Explain(refusal, "rocketmq: the broker rejects pull consumers, because it has rejectPullConsumerEnable=true; "+
		"use a Push, or turn that setting off")
}
