package conformance

import (
	"fmt"

	"github.com/stretchr/testify/require"
)

func modeBody(c *client, mode string, sharedWith int) string {
	return fmt.Sprintf(`{"topic":%q,"consumerGroup":%q,"mode":%q,"popShareQueueNum":%d}`, c.h.Topic, c.h.Group, mode, sharedWith)
}

func assignmentBody(c *client, clientID, strategy, model string) string {
	return fmt.Sprintf(`{"topic":%q,"consumerGroup":%q,"clientId":%q,"strategyName":%q,"messageModel":%q}`, c.h.Topic, c.h.Group, clientID, strategy, model)
}

// assigned returns the mode and queue id of each assignment, such as "POP -1".
func (r reply) assigned() (all []string) {
	r.c.h.T.Helper()
	type assignments struct {
		MessageQueueAssignments []struct {
			Mode         string
			MessageQueue struct{ QueueID int }
		}
	}
	for _, a := range decode[assignments](r.ok().holds("messageQueueAssignments")).MessageQueueAssignments {
		all = append(all, fmt.Sprint(a.Mode, " ", a.MessageQueue.QueueID))
	}
	return all
}

func (c *client) assignedAre(clientID, strategy string, want ...string) {
	c.h.T.Helper()
	require.ElementsMatch(c.h.T, want, c.post(400, assignmentBody(c, clientID, strategy, "CLUSTERING")).assigned())
}

// joinAll gives the case's topic that many queues, and its group the members.
func (c *client) joinAll(queues int, clientIDs ...string) {
	c.h.T.Helper()
	c.configureTopic(fields{"readQueueNums": text(queues), "writeQueueNums": text(queues)}).ok()
	c.h.Await("the route", func() bool {
		return decode[struct{ QueueDatas []struct{ ReadQueueNums int } }](route(c, c.h.Topic)).QueueDatas[0].ReadQueueNums == queues
	})
	for _, id := range clientIDs {
		c.connect().join(id)
	}
}

var assignmentCases = only5x(400, cases{
	"is unknown without a member or with an unknown strategy, except in broadcast": func(c *client) {
		c.joinAll(2)
		require.Equal(c.h.T, "{}", string(c.post(400, assignmentBody(c, "a", "AVG", "CLUSTERING")).ok().Body))
		require.ElementsMatch(c.h.T, []string{"PULL 0", "PULL 1"}, c.post(400, assignmentBody(c, "a", "AVG", "BROADCASTING")).assigned())
		c.join("a")
		require.Equal(c.h.T, "{}", string(c.post(400, assignmentBody(c, "a", "CONSISTENT_HASH", "CLUSTERING")).ok().Body))
	},
	"is a share to pull at first": func(c *client) {
		c.joinAll(4, "b", "a")
		c.assignedAre("a", "AVG", "PULL 0", "PULL 1")
		c.assignedAre("b", "AVG_BY_CIRCLE", "PULL 1", "PULL 3")
		c.assignedAre("stranger", "AVG")
	},
	"in the POP mode is all queues, even for a stranger": func(c *client) {
		c.joinAll(2, "a")
		c.post(401, modeBody(c, "POP", 0)).ok()
		c.post(400, assignmentBody(c, "a", "AVG", "CLUSTERING")).holds(`{"messageQueue":` + c.mq(-1) + `,"mode":"POP"}`)
		c.assignedAre("stranger", "AVG", "POP -1")
		c.post(401, modeBody(c, "PULL", 0)).ok()
		c.assignedAre("a", "AVG", "PULL 0", "PULL 1")
	},
	"in the POP mode may be shared with the next member only": func(c *client) {
		c.joinAll(3, "a", "b", "c")
		c.post(401, modeBody(c, "POP", 1)).ok()
		c.assignedAre("c", "AVG", "POP 2", "POP 0")
		c.connect().join("d")
		c.assignedAre("d", "AVG", "POP 0")
	},
})

var modeCases = only5x(401, cases{
	"needs a plain topic that exists, and a group": func(c *client) {
		c.h.Group = "no group"
		c.post(401, modeBody(c, "POP", 0)).is(26)
		c.h.Topic += "-absent"
		c.post(401, modeBody(c, "POP", 0)).is(17)
		c.h.Topic = retries(c)
		c.post(401, modeBody(c, "POP", 0)).is(16, "retry topic is not allowed")
	},
})
