package doctor

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

// parallelChecks is how many topics or groups are checked at once.
const parallelChecks = 16

// A scope is the flags. An empty name is all.
type scope struct{ topic, group string }

// An exam checks topics and groups, once the servers are known. It does not change.
type exam struct {
	client *admin.Client
	// outside has no namespace.
	outside *admin.Client
	only    scope
	brokers []broker
}

// examine returns an error only for bad input, or if ctx ends.
func examine(ctx context.Context, cfg rocketmq.Config, only scope) ([]finding, error) {
	findings, best, err := checkNameServers(ctx, cfg, only.topic)
	if err != nil || len(best.brokers) == 0 {
		return findings, errors.Join(err, ctx.Err())
	}

	cfg.NameServers = []string{best.addr}
	cfg.Dial = refusingUnreachable(best.brokers, cfg.Dial)
	e := &exam{only: only}
	e.client, err = admin.New(cfg)
	if err != nil {
		return nil, err
	}
	defer closeClient(e.client)
	cfg.Namespace = ""
	e.outside, err = admin.New(cfg)
	if err != nil {
		return nil, err
	}
	defer closeClient(e.outside)

	e.brokers = inParallel(best.brokers, func(b admin.Broker) broker { return inspectBroker(ctx, e.client, b) })
	findings = append(findings, checkBrokers(e.brokers)...)
	if !slices.ContainsFunc(e.brokers, broker.isUsable) {
		return findings, ctx.Err()
	}
	more, err := e.checkTopicsAndGroups(ctx)
	return append(findings, more...), errors.Join(err, ctx.Err())
}

func (e *exam) checkTopicsAndGroups(ctx context.Context) ([]finding, error) {
	lists := report{subject: "cluster"}
	groups := []string{e.only.group}
	if e.only.group == "" {
		var err error
		groups, err = e.client.Groups(ctx, e.only.topic)
		if !errors.Is(err, rocketmq.ErrTopicNotFound) {
			lists.addFailure("group", err)
		}
	}
	var ofGroups []finding
	var topics []string
	for _, result := range inParallel(groups, func(group string) groupResult { return e.checkGroup(ctx, group) }) {
		if result.badName != nil && e.only.group != "" {
			return nil, result.badName
		}
		ofGroups = append(ofGroups, result.findings...)
		topics = append(topics, result.topics...)
	}

	switch {
	case e.only.topic != "":
		topics = []string{e.only.topic}
	case e.only.group == "":
		all, err := e.client.Topics(ctx)
		lists.addFailure("topic", err)
		topics = append(topics, all...)
	}
	slices.Sort(topics)
	topics = slices.Compact(topics)
	ofTopics := slices.Concat(inParallel(topics, func(topic string) []finding { return e.checkTopic(ctx, topic) })...)
	return slices.Concat(lists.findings, summarize(ofTopics, "topic"), summarize(ofGroups, "group")), nil
}

// summarize replaces the lines of many healthy topics or groups by their count.
func summarize(findings []finding, kind string) []finding {
	const mostListed = 5
	others := slices.DeleteFunc(slices.Clone(findings), func(f finding) bool { return f.Status == ok })
	fine := len(findings) - len(others)
	if fine <= mostListed {
		return findings
	}
	return append([]finding{{Status: ok, Check: kind, Subject: output.Count(fine, kind), Text: "nothing is wrong"}}, others...)
}

// errUnreachable takes the place of a connection to a broker that has failed its own check.
var errUnreachable = errors.New("the broker was not reachable")

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// refusingUnreachable keeps a silent broker from costing a timeout for each topic and group.
func refusingUnreachable(brokers []admin.Broker, dial dialFunc) dialFunc {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		if slices.ContainsFunc(brokers, func(b admin.Broker) bool { return b.Addr == addr && isUnreachable(b.Err) }) {
			return nil, errUnreachable
		}
		return dial(ctx, network, addr)
	}
}

func isUnreachable(err error) bool {
	var answer *rocketmq.BrokerError
	return err != nil && !errors.As(err, &answer)
}

// inParallel returns f of each item, in the items' order.
func inParallel[In, Out any](items []In, f func(In) Out) []Out {
	outs := make([]Out, len(items))
	var calls errgroup.Group
	calls.SetLimit(parallelChecks)
	for i, item := range items {
		calls.Go(func() error { outs[i] = f(item); return nil })
	}
	_ = calls.Wait() // no call returns an error
	return outs
}

func closeClient(client *admin.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = client.Close(ctx) // an admin client has nothing to lose
}
