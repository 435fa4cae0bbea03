package conformance

import (
	"encoding/json"
	"fmt"
	"strings"
)

func (s *session) ofGroup() fields { return fields{"consumerGroup": s.group} }

func (s *session) membersAre(ids ...string) {
	s.t.Helper()
	var list struct{ ConsumerIDList []string }
	s.NoError(json.Unmarshal(s.call(38, s.ofGroup()).ok().Body, &list))
	s.ElementsMatch(ids, list.ConsumerIDList)
}

var memberCases = cases{
	"an empty group is a system error": func(s *session) {
		s.call(38, s.ofGroup()).is(1, "no consumer for this group, "+s.group)
	},
	"a heartbeat joins the group once": func(s *session) {
		s.join("c1").join("c1")
		s.connect().join("c2")
		s.membersAre("c1", "c2")
	},
	"one id on two connections is listed twice": func(s *session) {
		s.join("c")
		s.connect().join("c")
		s.membersAre("c", "c")
	},
	"5.x offers short heartbeats": func(s *session) {
		s.heartbeat("c", "CLUSTERING").has(fields{"IS_SUPPORT_HEART_BEAT_V2": on(s, "", "true"), "IS_SUB_CHANGE": on(s, "", "true")})
	},
	"a short heartbeat keeps the subscriptions on 5.x": func(s *session) {
		s.join("c")
		short := fmt.Sprintf(`{"clientID":"c","heartbeatFingerprint":7,"withoutSub":true,"consumerDataSet":[{"groupName":%q,`+
			`"consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING","consumeFromWhere":"CONSUME_FROM_LAST_OFFSET"}]}`, s.group)
		s.post(34, short).ok().has(fields{"IS_SUB_CHANGE": on(s, "", "true")})
		s.post(34, short).ok().has(fields{"IS_SUB_CHANGE": on(s, "", "false")})
		s.pull(registered(1)).is(on[int32](s, 24, 19))
	},
	"a malformed heartbeat is a system error": func(s *session) { s.post(34, `{"clientID":`).is(1) },
	"a heartbeat creates the retry topic": func(s *session) {
		s.join("c")
		s.route("%RETRY%" + s.group).holds(queueData("broker-a", 6, 1))
	},
	"a heartbeat erases the topics that it does not list": func(s *session) {
		s.join("c1")
		s.connect().heartbeat("c2", "CLUSTERING", subscription("other", "TAG", "*", 1, ""))
		s.pull(registered(1)).is(24)
	},
	"a newcomer is announced to all": func(s *session) {
		s.True(s.join("c1").next(40).has(s.ofGroup()).Oneway)
		s.connect().join("c2").next(40)
		s.next(40)
	},
	"unregistering leaves and is announced": func(s *session) {
		s.join("c1").next(40)
		other := s.connect().join("c2")
		s.next(40)
		other.call(35, s.ofGroup().with(fields{"clientID": "c2"})).ok()
		s.next(40)
		s.membersAre("c1")
	},
	"a closed connection leaves and is announced": func(s *session) {
		s.join("c1").next(40)
		other := s.connect().join("c2")
		s.next(40)
		s.NoError(other.conn.Close())
		s.next(40)
		s.membersAre("c1")
	},
	"unregistering goes by connection and not by id": func(s *session) {
		s.connect().join("c")
		s.call(35, s.ofGroup().with(fields{"clientID": "c"})).ok()
		s.membersAre("c")
	},
	"consumer connections are described": func(s *session) {
		s.call(203, s.ofGroup()).is(206, "not online")
		s.join("c").call(203, s.ofGroup()).ok().holds(
			fmt.Sprintf(`"connectionSet":[{"clientAddr":"%s","clientId":"c","language":"GO","version":479}]`, s.conn.LocalAddr()),
			`"consumeFromWhere":"CONSUME_FROM_LAST_OFFSET","consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING"`,
			fmt.Sprintf(`"subscriptionTable":{%q:%s}`, s.topic, subscription(s.topic, "TAG", "*", 1, "")))
	},
	"producer connections come from heartbeats and not from sends": func(s *session) {
		group := fields{"producerGroup": s.group}
		s.send(nil).ok()
		s.call(204, group).is(1, "the producer group["+s.group+"] not exist")
		s.produce().call(204, group).ok().holds(`"clientId":"` + s.group + `"`)
		s.call(35, group.with(fields{"clientID": s.group})).ok()
		s.call(204, group).is(1)
	},
}

func (s *session) lockBody(clientID string, queues ...int) string {
	var list []string
	for _, id := range queues {
		list = append(list, s.mq(id))
	}
	return fmt.Sprintf(`{"clientId":%q,"consumerGroup":%q,"mqSet":[%s]}`, clientID, s.group, strings.Join(list, ","))
}

// locks reports whether a client gets the lock of queue 0.
func (s *session) locks(clientID string) bool {
	return strings.Contains(string(s.post(41, s.lockBody(clientID, 0)).ok().Body), s.mq(0))
}

var lockCases = cases{
	"is granted and renewed for one client": func(s *session) {
		s.True(s.locks("c1"))
		s.True(s.locks("c1"))
		s.post(41, s.lockBody("c2", 0)).ok().holds(`{"lockOKMQSet":[]}`)
	},
	"grants the free part of a request": func(s *session) {
		s.True(s.locks("c1"))
		s.post(41, s.lockBody("c2", 0, 1)).ok().holds(`{"lockOKMQSet":[` + s.mq(1) + `]}`)
	},
	"is released by its holder only": func(s *session) {
		s.True(s.locks("c1"))
		s.post(42, s.lockBody("c2", 0)).ok()
		s.False(s.locks("c2"))
		s.post(42, s.lockBody("c1", 0)).ok()
		s.True(s.locks("c2"))
	},
	"outlives its connection": func(s *session) {
		holder := s.connect().join("c1")
		holder.post(41, s.lockBody("c1", 0)).ok()
		s.NoError(holder.conn.Close())
		s.until(1, 38, s.ofGroup())
		s.False(s.locks("c2"))
	},
	"belongs to one group": func(s *session) {
		s.True(s.locks("c1"))
		s.group += "-other"
		s.True(s.locks("c2"))
	},
	"needs no such queue": func(s *session) { s.post(41, s.lockBody("c", 99)).ok().holds(s.mq(99)) },
	"does not stop another client's pull": func(s *session) {
		s.fill(nil)
		s.True(s.locks("c1"))
		s.connect().do(s.pullRequest()).yields(0)
	},
}
