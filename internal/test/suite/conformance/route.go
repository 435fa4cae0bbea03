package conformance

import (
	"fmt"
	"strings"

	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/remoting"
)

var frameCases = cases{
	"a broker does not support an unknown code": func(s *session) {
		s.call(9999, nil).is(3, "request type 9999 not supported")
	},
	"a name server ignores an unknown code on 4.9": func(s *session) {
		if ns := s.nameServer(); s.env.V5 {
			ns.call(9999, nil).is(3, "request type 9999 not supported")
		} else {
			ns.unanswered(fields{}.request(9999, ""))
		}
	},
	"answers carry the release and language": func(s *session) {
		for _, resp := range []reply{s.call(30, s.queue()), s.nameServer().call(206, nil)} {
			s.Equal(on(s, 407, 515), resp.Version)
			s.Equal("JAVA", resp.Language)
		}
	},
	"only 4.9 answers a binary header in kind": func(s *session) {
		s.Equal(on(s, remoting.Binary, remoting.JSON), s.call(30, s.queue()).Encoding)
	},
	"a JSON header is answered in JSON": func(s *session) {
		req := s.queue().request(30, "")
		req.Encoding = remoting.JSON
		s.Equal(remoting.JSON, s.do(req).ok().Encoding)
	},
	"a malformed number is a system error": func(s *session) {
		s.call(30, s.queue(fields{"queueId": "first"})).is(1)
	},
	"a one-way send is stored": func(s *session) {
		s.NoError(s.conn.Oneway(s.ctx, s.sendHeader(nil).request(310, "body")))
		s.await(s.topic, 1)
	},
}

// route waits for the route of a topic.
func (s *session) route(topic string) reply {
	return s.nameServer().until(0, 105, fields{"topic": topic})
}

func queueData(broker string, perm, queues int) string {
	return fmt.Sprintf(`{"brokerName":%q,"perm":%d,"readQueueNums":%d,"topicSysFlag":0,"writeQueueNums":%[3]d}`, broker, perm, queues)
}

var routeCases = cases{
	"an unknown topic has none": func(s *session) {
		s.nameServer().call(105, fields{"topic": s.group}).is(17, "No topic route info in name server for the topic: "+s.group)
	},
	"lists every broker with its queues": func(s *session) {
		s.route(s.env.Topic(s.t, 3)).holds(queueData("broker-a", 6, 3), queueData("broker-b", 6, 3),
			fmt.Sprintf(`{"brokerAddrs":{"0":%q},"brokerName":"broker-b","cluster":"DefaultCluster"`, s.env.Brokers[1].Addr))
	},
	"leaves out brokers without the topic": func(s *session) {
		s.NotContains(string(s.route(s.topic).holds(queueData("broker-a", 6, 2)).Body), "broker-b")
	},
	"has bare broker ids for an old client": func(s *session) {
		req := fields{"topic": "TBW102"}.request(105, "")
		req.Version = 317
		s.nameServer().do(req).ok().holds(`"brokerAddrs":{0:"`)
	},
	"is standard JSON for an old client that asks": func(s *session) {
		req := fields{"topic": "TBW102", "acceptStandardJsonOnly": "true"}.request(105, "")
		req.Version = 317
		s.nameServer().do(req).ok().holds(`"brokerAddrs":{"0":"`)
	},
	"the template topic can be inherited from": func(s *session) {
		s.route("TBW102").holds(queueData("broker-a", 7, 8))
	},
	"the trace and reply topics have one queue": func(s *session) {
		s.route("RMQ_SYS_TRACE_TOPIC").holds(queueData("broker-a", 6, 1))
		s.route("DefaultCluster_REPLY_TOPIC").holds(queueData("broker-a", 6, 1))
	},
	"follows a resize": func(s *session) {
		topic, ns := s.env.Topic(s.t, 1), s.nameServer()
		s.NoError(s.env.CreateTopic(topic, 5))
		ns.call(105, fields{"topic": topic}).ok().holds(queueData("broker-a", 6, 5))
	},
	"cluster info has bare broker ids": func(s *session) {
		s.nameServer().call(106, nil).ok().holds(`"clusterAddrTable":{"DefaultCluster":["broker-`,
			fmt.Sprintf(`"broker-a":{"brokerAddrs":{0:%q},"brokerName":"broker-a"`, s.env.Brokers[0].Addr))
	},
	"the topic list includes system topics": func(s *session) {
		s.route(s.topic)
		s.nameServer().call(206, nil).ok().holds(`"topicList":[`, `"`+s.topic+`"`, `"TBW102"`, `"SCHEDULE_TOPIC_XXXX"`)
	},
	"topics are listed by cluster": func(s *session) {
		s.route(s.topic)
		ns := s.nameServer()
		ns.call(224, fields{"cluster": "DefaultCluster"}).ok().holds(`"` + s.topic + `"`)
		ns.call(224, fields{"cluster": "Other"}).ok().holds(`"topicList":[]`)
	},
	"outlives its topic until it is deleted too": func(s *session) {
		s.route(s.topic)
		ns, topic := s.nameServer(), fields{"topic": s.topic}
		s.call(215, topic).ok()
		ns.call(105, topic).ok()
		// A registration that was under way may bring it back once.
		testenv.Await(s.t, "the route to go", func() bool {
			ns.call(216, topic).ok()
			return strings.HasPrefix(ns.call(105, topic).Remark, "No topic route info")
		})
	},
}
