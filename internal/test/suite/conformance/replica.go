package conformance

import (
	"testing"

	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// RunReplica runs the cases for a replica of broker-a, on a cluster that nothing else uses.
func RunReplica(t *testing.T, env testenv.Env, addr string) *Coverage {
	replica := func(s *session) *peer { return s.dial(addr, s.coverage.BrokerCodes) }
	// A real replica is slow to learn of new topics and groups, so these are ones that every broker has.
	prepare := func(s *session) { s.topic, s.group = "BenchmarkTest", "TOOLS_CONSUMER" }
	return run(t, env, prepare, map[string]cases{"replica": {
		"is routed under id 1": func(s *session) { s.route(s.topic).holds(`"1":"` + addr + `"`) },
		"serves the master's messages and corrects no offset": func(s *session) {
			s.fill(nil)
			p := replica(s)
			testenv.Await(s.t, "replication", func() bool { return p.do(s.pullRequest()).Code == 0 })
			p.do(s.pullRequest()).yields(0).has(position(1, 1))
			p.do(s.pullRequest(fields{"queueOffset": "1"})).is(19).has(position(1, 1))
			p.do(s.pullRequest(fields{"queueOffset": "9"})).is(20).has(position(9, 1))
		},
		"refuses sends": func(s *session) {
			replica(s).do(s.sendHeader(nil).request(310, "body")).is(on[int32](s, 14, 2))
		},
		"ends no transaction": func(s *session) {
			replica(s).call(37, s.endHeader(fields{"commitLogOffset": "0", "tranStateTableOffset": "0"}, commit)).is(11)
		},
		"keeps commits from its master": func(s *session) {
			p, queue := replica(s), s.groupQueue(fields{"queueId": "1"})
			p.call(15, queue.with(fields{"commitOffset": "5"})).ok()
			p.call(14, queue).ok().has(fields{"offset": "5"})
			s.NotEqual("5", s.call(14, queue).Fields.Get("offset"))
		},
	}})
}
