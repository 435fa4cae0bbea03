package conformance

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/harness"
)

// RunReplica runs the cases for a replica of broker-a, on a cluster that nothing else uses.
func RunReplica(t *testing.T, h *harness.Harness, addr string) *Coverage {
	replica := func(c *client) *client { return dial(c.h, addr, c.coverage, c.coverage.BrokerCodes) }
	// A real replica is slow to learn of new topics and groups, so these are ones that every broker has.
	prepare := func(c *client) { c.h.Topic, c.h.Group = "BenchmarkTest", "TOOLS_CONSUMER" }
	return run(t, h, manyAtOnce, prepare, map[string]cases{"replica": {
		"is routed under id 1": func(c *client) { route(c, c.h.Topic).holds(`"1":"` + addr + `"`) },
		"serves the master's messages and corrects no offset": func(c *client) {
			c.fill(nil)
			p := replica(c)
			c.h.Await("replication", func() bool { return p.do(c.pullRequest()).Code == 0 })
			p.do(c.pullRequest()).yields(0).has(position(1, 1))
			p.do(c.pullRequest(fields{"queueOffset": "1"})).is(19).has(position(1, 1))
			p.do(c.pullRequest(fields{"queueOffset": "9"})).is(20).has(position(9, 1))
		},
		"refuses sends": func(c *client) {
			replica(c).do(c.sendHeader(nil).request(310, "body")).is(on[int32](c, 14, 2))
		},
		"is not active on 5.x": func(c *client) {
			require.Equal(c.h.T, on(c, "", "false"), runtimeInfo(replica(c)).Table["brokerActive"])
		},
		"accepts the deletion of a topic on 5.x": func(c *client) {
			replica(c).call(215, fields{"topic": deadLetters(c)}).is(on[int32](c, 1, 0))
		},
		"ends no transaction": func(c *client) {
			replica(c).call(37, endHeader(c, fields{"commitLogOffset": "0", "tranStateTableOffset": "0"}, commit)).is(11)
		},
		"recalls nothing": func(c *client) { replica(c).recall("?").is(on[int32](c, 3, 11)) },
		"pops on 5.x, but changes no invisible time and moves no offset of its master": func(c *client) {
			p, queue := replica(c), fields{"queueId": "2"}
			if !c.h.V5 {
				p.pop(queue).is(3)
				return
			}
			c.send(nil, fields{"e": "2"}).ok()
			r := p.popSome(queue).receipts()[0]
			p.ack(r).ok()
			p.tryChange(r, forLong).is(1)
			c.popSome(queue).yields(0)
		},
		"keeps commits from its master": func(c *client) {
			p, queue := replica(c), c.groupQueue(fields{"queueId": "1"})
			p.call(15, queue.with(fields{"commitOffset": "5"})).ok()
			p.call(14, queue).ok().has(fields{"offset": "5"})
			require.NotEqual(c.h.T, "5", c.call(14, queue).Fields.Get("offset"))
		},
	}})
}
