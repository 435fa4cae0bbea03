package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
)

const (
	// secondLookAfter outlasts a rebalance, and the failure of a message that is then sent back.
	secondLookAfter = 2 * time.Second
	// slowAfter is how long a message must have waited before a handler that keeps it looks stuck.
	slowAfter = time.Minute
)

// A symptomKind is what is wrong with a queue.
type symptomKind int

const (
	unowned symptomKind = iota
	ownedTwice
	poppedAndPulled
	stuck // its owner says why
	standsStill
)

// A symptom counts only if two looks find an equal one.
type symptom struct {
	kind   symptomKind
	queue  rocketmq.Queue
	owner  string // for stuck and standsStill
	offset int64  // the same
}

func (g *groupExam) checkQueues(ctx context.Context) {
	first := symptomsOf(g.info)
	if len(first) == 0 {
		return
	}
	select {
	case <-time.After(secondLookAfter):
	case <-ctx.Done():
		return
	}
	info, err := g.client.DescribeGroup(ctx, g.name)
	if len(info.Queues) == 0 {
		g.addFailure("queues", err)
	}
	byKind := map[symptomKind][]symptom{}
	for _, s := range symptomsOf(info) {
		if slices.Contains(first, s) {
			byKind[s.kind] = append(byKind[s.kind], s)
		}
	}
	g.reportOwnership(byKind)
	g.reportStuck(byKind[stuck], info)
	if still := byKind[standsStill]; still != nil {
		g.add(warning, "slow-queue", fmt.Sprintf("%s stood still for %v, with no error; %s is at offset %d of the first", queuesOf(still), secondLookAfter, still[0].owner, still[0].offset),
			"look for a handler that does not return; lower HandlerTimeout, and make the handler obey its context")
	}
}

func symptomsOf(info admin.GroupInfo) (symptoms []symptom) {
	allAnswered := !slices.ContainsFunc(info.Members, func(m admin.MemberInfo) bool { return m.Err != nil })
	allRetry := len(info.Members) > 0 && !slices.ContainsFunc(info.Members, func(m admin.MemberInfo) bool { return m.Mode == admin.PullMode })
	topics := topicsOf(info.Members)
	for _, q := range info.Queues {
		// Members find a new retry queue late, so it needs an owner only once it has messages.
		needsOwner := slices.Contains(topics, q.Queue.Topic) || allRetry && strings.HasPrefix(q.Queue.Topic, "%RETRY%") && q.Waiting() > 0
		switch {
		case info.Broadcast:
		case q.Popped && len(q.Owners) > 0:
			symptoms = append(symptoms, symptom{kind: poppedAndPulled, queue: q.Queue})
		case len(q.Owners) > 1:
			symptoms = append(symptoms, symptom{kind: ownedTwice, queue: q.Queue})
		case len(q.Owners) == 0 && !q.Popped && needsOwner && allAnswered:
			symptoms = append(symptoms, symptom{kind: unowned, queue: q.Queue})
		}
		for _, o := range q.Owners {
			switch {
			case o.Stuck != "":
				symptoms = append(symptoms, symptom{stuck, q.Queue, o.ID, o.Offset})
			case o.Offset < q.End && !q.OldestAt.IsZero() && time.Since(q.OldestAt) > slowAfter:
				symptoms = append(symptoms, symptom{standsStill, q.Queue, o.ID, o.Offset})
			}
		}
	}
	return symptoms
}

func queuesOf(symptoms []symptom) string {
	var queues []rocketmq.Queue
	for _, s := range symptoms {
		queues = append(queues, s.queue)
	}
	return some(slices.Compact(queues))
}

func (g *groupExam) reportOwnership(byKind map[symptomKind][]symptom) {
	const equalMembers = "give all members the same subscriptions and Strategy"
	if found := byKind[unowned]; found != nil {
		g.add(problem, "unowned-queue", "no member reads "+queuesOf(found),
			equalMembers+"; if a member has just started or was killed, run this again in a minute, when its locks have ended")
	}
	if found := byKind[ownedTwice]; found != nil {
		g.add(problem, "shared-queue", "several members read "+queuesOf(found)+", so messages are handled twice", equalMembers)
	}
	if found := byKind[poppedAndPulled]; found != nil {
		g.add(problem, "pop-and-pull", "one member pops and another pulls "+queuesOf(found)+", so messages are handled twice", "make all members pop, or none")
	}
}

// reportStuck gives the reasons for the first few queues, since a fault often stops them all.
func (g *groupExam) reportStuck(found []symptom, info admin.GroupInfo) {
	const mostExplained = 5
	for _, s := range found[:min(len(found), mostExplained)] {
		q := info.Queues[slices.IndexFunc(info.Queues, func(q admin.GroupQueue) bool { return q.Queue == s.queue })]
		owner := q.Owners[slices.IndexFunc(q.Owners, func(o admin.Owner) bool { return o.ID == s.owner })]
		text := fmt.Sprintf("%v is stuck at offset %d on member %s: %s", s.queue, s.offset, s.owner, owner.Stuck)
		advice := "look for that text in docs/troubleshooting.md"
		if strings.HasPrefix(owner.Stuck, "handle ") {
			text += fmt.Sprintf(" (attempt %d)", owner.Attempt)
			advice = "repair the handler, or set MaxAttempts; rocketmq group skip skips this one message"
		}
		g.add(problem, "stuck-queue", text, advice)
	}
	if len(found) > mostExplained {
		g.add(problem, "stuck-queue", "these are stuck too: "+queuesOf(found[mostExplained:]), "read why with: rocketmq group describe "+g.name)
	}
}
