package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

type groupResult struct {
	findings []finding
	topics   []string // that its members subscribe to
	badName  error
}

// A groupExam checks one group.
type groupExam struct {
	*exam
	report
	name string
	info admin.GroupInfo
	// answered are the members that have told their state.
	answered []admin.MemberInfo
}

func (e *exam) checkGroup(ctx context.Context, name string) groupResult {
	g := &groupExam{exam: e, report: report{subject: "group " + name}, name: name}
	var err error
	g.info, err = e.client.DescribeGroup(ctx, name)
	switch {
	case errors.Is(err, admin.ErrGroupNotFound):
		g.reportMissing(ctx)
		return groupResult{findings: g.findings}
	case errors.Is(err, rocketmq.ErrInvalid):
		return groupResult{badName: err}
	}
	g.addFailure("group", err)
	if err != nil && len(g.info.Settings)+len(g.info.Members)+len(g.info.Queues) == 0 {
		return groupResult{findings: g.findings}
	}
	g.answered = slices.DeleteFunc(slices.Clone(g.info.Members), func(m admin.MemberInfo) bool { return m.Err != nil })

	g.checkSettings(err == nil)
	g.checkMembers(!errors.Is(err, rocketmq.ErrDenied))
	g.checkSubscriptions()
	g.checkFilters(ctx)
	g.checkOffsets()
	g.checkQueues(ctx)
	g.checkDeadLetters(ctx)
	summary := fmt.Sprintf("%s, %s waiting", output.Count(len(g.info.Members), "member"), output.Count(g.waiting(), "message"))
	if g.info.Broadcast {
		summary = output.Count(len(g.info.Members), "member") + ", in broadcast"
	}
	return groupResult{findings: g.orFine("group", summary), topics: topicsOf(g.answered)}
}

func (g *groupExam) reportMissing(ctx context.Context) {
	inside, _ := g.client.Groups(ctx, "") // an error only costs the hint
	all, _ := g.outside.Groups(ctx, "")
	advice := "check the name and the namespace, and that a consumer has started on a topic that exists"
	if len(mastersWhere(g.brokers, createsNoGroups)) > 0 {
		advice = "the brokers have autoCreateSubscriptionGroup=false, so check the name and run: rocketmq group create " + g.name
	}
	g.add(problem, "group-exists", "it does not exist"+hint(g.name, inside, all), advice)
}

func (g *groupExam) waiting() (count int64) {
	for _, q := range g.info.Queues {
		count += q.Waiting()
	}
	return count
}

func topicsOf(members []admin.MemberInfo) (topics []string) {
	for _, m := range members {
		for _, s := range m.Subscriptions {
			topics = append(topics, s.Topic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// checkSettings takes a broker to lack the group only if the settings are complete.
func (g *groupExam) checkSettings(isComplete bool) {
	where := func(cond func(admin.GroupSettings) bool) (brokers []string) {
		for _, s := range g.info.Settings {
			if cond(s) {
				brokers = append(brokers, s.Broker)
			}
		}
		return brokers
	}
	if on := where(func(s admin.GroupSettings) bool { return !s.CanConsume }); on != nil {
		g.add(problem, "group-permission", "it has consumeEnable=false on "+some(on), "allow it with mqadmin updateSubGroup -s true")
	}
	if on := where(func(s admin.GroupSettings) bool { return g.info.Broadcast && !s.CanBroadcast }); on != nil {
		g.add(problem, "group-permission", "it broadcasts, but has consumeBroadcastEnable=false on "+some(on), "allow it with mqadmin updateSubGroup -d true")
	}
	if on := where(func(s admin.GroupSettings) bool { return !g.info.Broadcast && s.RetryQueues == 0 }); on != nil {
		g.add(problem, "retry-queues", "it has retryQueueNums=0, so failed messages cannot go back to "+some(on), "give it a retry queue with mqadmin updateSubGroup -q 1")
	}
	lacking := mastersWhere(g.brokers, func(b broker) bool {
		isRead := slices.ContainsFunc(g.info.Queues, func(q admin.GroupQueue) bool { return q.Queue.Broker == b.Name })
		return isRead && createsNoGroups(b) && where(func(s admin.GroupSettings) bool { return s.Broker == b.Name }) == nil
	})
	if isComplete && lacking != nil {
		g.add(problem, "group-exists", "it does not exist on "+some(lacking)+", with autoCreateSubscriptionGroup=false", "run: rocketmq group create "+g.name)
	}
}

func (g *groupExam) checkMembers(areListed bool) {
	const start = "start its consumers"
	switch isIdle := areListed && len(g.info.Members) == 0; {
	case isIdle && g.only.group != "":
		g.add(problem, "members", fmt.Sprintf("it has no member, and %s waiting", output.Count(g.waiting(), "message")), start)
	case isIdle && g.waiting() > 0:
		g.add(warning, "members", fmt.Sprintf("it has no member, and %s waiting", output.Count(g.waiting(), "message")), start+", or delete the group")
	}
	for i, m := range g.info.Members {
		isDuplicate := i > 0 && g.info.Members[i-1].ID == m.ID
		switch {
		case isDuplicate && g.info.Broadcast: // they divide no queues, so their ids do not matter
		case isDuplicate:
			g.add(problem, "client-id", "two members have the id "+m.ID+", so they get the same messages", "give each its own Instance, which is instanceName in Java")
		case errors.Is(m.Err, rocketmq.ErrDenied):
			g.addFailure("member", m.Err)
		case m.Err != nil:
			g.add(problem, "member", fmt.Sprintf("a member at %s does not answer, so its queues may not be read: %s", m.Addr, textOf(m.Err)),
				"look at that process; if its host is gone, the brokers drop it within two minutes")
		case m.Fault != "":
			g.add(problem, "member", fmt.Sprintf("member %s is unhealthy: %s", m.ID, m.Fault), "look for that text in docs/troubleshooting.md")
		}
	}
}

func (g *groupExam) checkSubscriptions() {
	if len(g.answered) == 0 {
		return
	}
	first := g.answered[0]
	if i := slices.IndexFunc(g.answered, func(m admin.MemberInfo) bool { return !slices.Equal(m.Subscriptions, first.Subscriptions) }); i >= 0 {
		other := g.answered[i]
		g.add(problem, "subscriptions", fmt.Sprintf("its members differ, so messages are lost: %s has %s, and %s has %s",
			first.ID, subscriptionsText(first), other.ID, subscriptionsText(other)),
			"give all members the same subscriptions and reset the group, or give each program its own group")
	}
	if i := slices.IndexFunc(g.answered, func(m admin.MemberInfo) bool { return m.Orderly != first.Orderly }); i >= 0 {
		g.add(warning, "orderly", fmt.Sprintf("only one of %s and %s is orderly, so some queues are not read in order", first.ID, g.answered[i].ID),
			"make all members orderly, or none")
	}
	isAsked := g.only.topic != "" && g.only.group != "" && len(g.answered) == len(g.info.Members)
	if isAsked && !slices.Contains(topicsOf(g.answered), g.only.topic) {
		g.add(problem, "subscriptions", "no member subscribes to the topic "+g.only.topic, "check the topic's name and namespace in the consumers")
	}
}

func subscriptionsText(m admin.MemberInfo) string {
	if len(m.Subscriptions) == 0 {
		return "none"
	}
	var parts []string
	for _, s := range m.Subscriptions {
		parts = append(parts, fmt.Sprintf("%s (%s)", s.Topic, s.Filter.Expression()))
	}
	return strings.Join(parts, " + ")
}

// checkFilters finds what this library refuses at the start, but another library's member can have.
func (g *groupExam) checkFilters(ctx context.Context) {
	// Tail checks its filter before it makes a request, and with this context it makes none.
	ended, cancel := context.WithCancel(ctx)
	cancel()
	seen := map[admin.Subscription]bool{}
	for _, m := range g.answered {
		for _, s := range m.Subscriptions {
			if seen[s] || s.Filter.Type() == "TAG" {
				continue
			}
			seen[s] = true
			for _, err := range g.client.Tail(ended, s.Topic, rocketmq.Latest(), s.Filter) {
				if errors.Is(err, rocketmq.ErrInvalid) {
					g.add(problem, "filter", fmt.Sprintf("member %s on the topic %s: %s", m.ID, s.Topic, textOf(err)), "write the filter without that part")
				}
			}
			if off := g.mastersOf(s.Topic, refusesSQL); off != nil {
				g.add(problem, "sql", fmt.Sprintf("member %s has an SQL filter, and those are turned off on %s", m.ID, some(off)),
					"set enablePropertyFilter=true on each broker, or filter by tags")
			}
		}
	}
}

// mastersOf returns those that meet cond, and have a queue of one of the group's topics.
func (g *groupExam) mastersOf(topic string, cond func(broker) bool) []string {
	return mastersWhere(g.brokers, func(b broker) bool {
		return cond(b) && slices.ContainsFunc(g.info.Queues, func(q admin.GroupQueue) bool { return q.Queue.Topic == topic && q.Queue.Broker == b.Name })
	})
}

func (g *groupExam) checkOffsets() {
	var expired, beyond []rocketmq.Queue
	for _, q := range g.info.Queues {
		switch {
		case q.Committed > q.End:
			beyond = append(beyond, q.Queue)
		case q.Committed >= 0 && q.Committed < q.Start:
			expired = append(expired, q.Queue)
		}
	}
	if beyond != nil {
		g.add(problem, "offset", "its offset is past the end of "+some(beyond)+", as after a failover or when a topic is made again",
			"choose where it goes on with: rocketmq group reset")
	}
	if expired != nil {
		g.add(warning, "offset", "messages have expired before it read them, in "+some(expired), "consume sooner, or raise the brokers' fileReservedTime")
	}
}

func (g *groupExam) checkDeadLetters(ctx context.Context) {
	info, _ := g.client.DescribeTopic(ctx, "%DLQ%"+g.name) // brokers create it for the first dead letter
	var count int64
	for _, q := range info.Queues {
		count += q.End - q.Start
	}
	if count > 0 {
		g.add(note, "dead-letters", "it has "+output.Count(count, "dead letter"), "read why with: rocketmq dlq list "+g.name)
	}
}
