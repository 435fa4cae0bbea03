package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

func (e *exam) checkTopic(ctx context.Context, topic string) []finding {
	r := report{subject: "topic " + topic}
	info, err := e.client.DescribeTopic(ctx, topic)
	if errors.Is(err, rocketmq.ErrTopicNotFound) && len(info.Queues) == 0 {
		inside, _ := e.client.Topics(ctx) // an error only costs the hint
		all, _ := e.outside.Topics(ctx)
		r.add(problem, "topic-exists", "it does not exist"+hint(topic, inside, all), "check the name and the namespace, or run: rocketmq topic create "+topic)
		return r.findings
	}
	r.addFailure("topic", err)
	if len(info.Queues) == 0 && err != nil {
		return r.findings
	}

	var readable, writable int
	var writeOnly []rocketmq.Queue
	for _, q := range info.Queues {
		if q.Readable {
			readable++
		}
		if q.Writable {
			writable++
		}
		if q.Writable && !q.Readable {
			writeOnly = append(writeOnly, q.Queue)
		}
	}
	switch {
	case readable == 0:
		r.add(problem, "topic-permission", "it has no readable queue", "set the topic's perm, and brokerPermission, to 6")
	case len(writeOnly) > 0:
		r.add(problem, "topic-permission", "messages are sent to queues that nobody can read: "+some(writeOnly),
			"give the topic perm 6, and as many read queues as write queues, with mqadmin updateTopic")
	}
	if writable == 0 {
		r.add(problem, "topic-permission", "it has no writable queue", "start its masters, and set the topic's perm, and brokerPermission, to 6")
	}
	return r.orFine("topic", fmt.Sprintf("%s, %d readable and %d writable", output.Count(len(info.Queues), "queue"), readable, writable))
}

// hint says where a missing name is. inside are the names in the client's namespace, and all have their namespaces.
func hint(name string, inside, all []string) string {
	for _, other := range all {
		if other == name {
			return " in this namespace, but it does with no namespace"
		}
		if namespace, found := strings.CutSuffix(other, "%"+name); found {
			return fmt.Sprintf(" here, but it does in the namespace %q", namespace)
		}
	}
	return cli.DidYouMean(name, inside)
}
