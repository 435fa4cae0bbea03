package conformance

import (
	"fmt"
	"strings"
	"time"
)

func position(next, end int) fields {
	return fields{"nextBeginOffset": text(next), "minOffset": "0", "maxOffset": text(end), "suggestWhichBrokerId": "0"}
}

// registered makes a pull use the group's subscription.
func registered(version int) fields {
	return fields{"sysFlag": "0", "subscription": "", "subVersion": text(version)}
}

func sql(expression string) fields {
	return fields{"expressionType": "SQL92", "subscription": expression}
}

var pullCases = cases{
	"finds messages from an offset": func(s *session) {
		s.fill(plain(3)...)
		s.pull(fields{"queueOffset": "1"}).is(0, "FOUND").yields(1, 2).has(position(3, 3)).
			hasOnly(append(on(s, nil, []string{"topicSysFlag", "groupSysFlag"}), "nextBeginOffset", "minOffset", "maxOffset", "suggestWhichBrokerId")...)
	},
	"stops at the count asked for": func(s *session) {
		s.fill(plain(3)...)
		s.pull(fields{"maxMsgNums": "2"}).yields(0, 1).has(position(2, 3))
	},
	"stops at 32 messages": func(s *session) {
		s.fill(plain(40)...)
		s.Len(s.pull(fields{"maxMsgNums": "100"}).has(position(32, 40)).messages(), 32)
	},
	"stops at 256 KiB but takes the first message": func(s *session) {
		for _, kib := range []int{300, 100, 100, 100} {
			s.do(s.sendHeader(nil).request(310, strings.Repeat("x", kib<<10))).ok()
		}
		s.await(s.topic, 4)
		s.pull().yields(0)
		s.pull(fields{"queueOffset": "1"}).yields(1, 2)
	},
	"of an empty queue finds nothing": func(s *session) {
		s.pull().is(19, "NO_MESSAGE_IN_QUEUE").has(position(0, 0))
	},
	"past the start of an empty queue is moved back": func(s *session) {
		s.pull(fields{"queueOffset": "5"}).is(21).has(position(0, 0))
	},
	"at the end finds nothing": func(s *session) {
		s.fill(nil)
		s.pull(fields{"queueOffset": "1"}).is(19, "OFFSET_OVERFLOW_ONE").has(position(1, 1))
	},
	"past the end is moved to it": func(s *session) {
		s.fill(nil, nil)
		s.pull(fields{"queueOffset": "9"}).is(21, "OFFSET_OVERFLOW_BADLY").has(position(2, 2))
	},
	"before the start is moved to it": func(s *session) {
		s.fill(nil)
		s.pull(fields{"queueOffset": "-1"}).is(21, "OFFSET_TOO_SMALL").has(position(0, 1))
	},
	"of an unknown topic is refused": func(s *session) {
		s.pull(fields{"topic": s.group}).is(17, "topic["+s.group+"] not exist")
	},
	"of an unknown queue is refused": func(s *session) {
		s.pull(fields{"queueId": "2"}).is(s.invalid(), "queueId[2] is illegal")
		s.pull(fields{"queueId": "-1"}).is(s.invalid(), "queueId[-1] is illegal")
	},
	"of an unreadable topic is forbidden": func(s *session) {
		s.configureTopic(fields{"perm": "2"}).ok()
		s.pull().is(16, "pulling message is forbidden").has(fields{"forbiddenType": on(s, "", "3")})
	},
	"by a disabled group is forbidden": func(s *session) {
		s.configureGroup(`,"consumeEnable":false`)
		s.pull().is(16, "subscription group no permission").has(fields{"forbiddenType": on(s, "", "2")})
	},
	"by broadcast can be forbidden": func(s *session) {
		s.configureGroup(`,"consumeBroadcastEnable":false`)
		s.heartbeat("c", "BROADCASTING", subscription(s.topic, "TAG", "*", 1, ""))
		s.pull(registered(1)).is(16, "can not consume by broadcast way").has(fields{"forbiddenType": on(s, "", "4")})
	},
	"by a group with an illegal name is refused on 5.x": func(s *session) {
		s.pull(fields{"consumerGroup": s.group + ".x"}).is(on[int32](s, 19, 26))
	},
	"is woken by a message": func(s *session) {
		held := s.begin(s.pullRequest(fields{"sysFlag": "7", "commitOffset": "7", "suspendTimeoutMillis": "80000"}))
		s.until(0, 14, s.groupQueue(fields{"setZeroIfNotFound": "false"}))
		s.send(nil).ok()
		held().yields(0)
	},
	"is held for the time asked": func(s *session) {
		start := time.Now()
		s.pull(fields{"sysFlag": "6", "suspendTimeoutMillis": "300"}).is(19)
		s.GreaterOrEqual(time.Since(start), 299*time.Millisecond)
	},
	"commits the offset that it carries": func(s *session) {
		s.pull(fields{"sysFlag": "5", "commitOffset": "7"}).is(19)
		s.committedIs(7)
		s.pull(fields{"commitOffset": "9"}).is(19)
		s.committedIs(7)
	},
	"has a lite form on 5.x": func(s *session) {
		s.fill(nil)
		req := s.pullRequest()
		req.Code = 361
		s.do(req).is(on[int32](s, 3, 0))
	},
	"without a subscription needs a heartbeat": func(s *session) {
		s.pull(registered(0)).is(24, "the consumer's group info not exist")
		s.join("c")
		s.pull(registered(1)).is(19)
	},
	"of a topic that the group does not list is refused": func(s *session) {
		s.heartbeat("c", "CLUSTERING", subscription("other", "TAG", "*", 1, ""))
		s.pull(registered(0)).is(24, "the consumer's subscription not exist")
	},
	"with a newer version than the group's is refused": func(s *session) {
		s.join("c")
		s.pull(registered(2)).is(25, "the consumer's subscription not latest")
	},
}

func (s *session) fillTagged(tags ...string) {
	var each []fields
	for _, tag := range tags {
		each = append(each, fields{"TAGS": tag})
	}
	s.fill(each...)
}

func (s *session) checkFilter(kind, expression string) reply {
	return s.post(46, fmt.Sprintf(`{"clientId":"c","group":%q,"subscriptionData":%s}`, s.group, subscription(s.topic, kind, expression, 1, "")))
}

var filterCases = cases{
	"tags select and the offset passes the rest": func(s *session) {
		s.fillTagged("A", "B", "", "订单", "B")
		s.pull(fields{"subscription": " A||订单 "}).yields(0, 3).has(position(5, 5))
	},
	"no match asks for another pull": func(s *session) {
		s.fillTagged("A", "A")
		s.pull(fields{"subscription": "B"}).is(20, "NO_MATCHED_MESSAGE").has(position(2, 2))
	},
	"tags are compared by hash": func(s *session) {
		s.fillTagged("Aa", "BB", "C")
		s.pull(fields{"subscription": "Aa"}).yields(0, 1)
	},
	"a star among tags is literal": func(s *session) {
		s.fillTagged("A", "B", "*")
		s.pull(fields{"subscription": "A || *"}).yields(0, 2)
	},
	"a missing expression selects all": func(s *session) {
		s.fillTagged("A", "")
		s.pull(fields{"subscription": ""}).yields(0, 1)
	},
	"separators alone cannot be parsed": func(s *session) {
		s.pull(fields{"subscription": "||"}).is(23, "parse the consumer's subscription failed")
	},
	"a registered filter uses the client's hashes": func(s *session) {
		s.fillTagged("A", "B")
		s.heartbeat("c", "CLUSTERING", subscription(s.topic, "TAG", "A", 1, "66"))
		s.pull(registered(1)).yields(1)
	},
	"only a higher version replaces a registered filter": func(s *session) {
		s.fillTagged("A", "B")
		s.heartbeat("c", "CLUSTERING", subscription(s.topic, "TAG", "A", 5, "65"))
		s.heartbeat("c", "CLUSTERING", subscription(s.topic, "TAG", "B", 5, "66"))
		s.pull(registered(1)).yields(0)
		s.heartbeat("c", "CLUSTERING", subscription(s.topic, "TAG", "B", 6, "66"))
		s.pull(registered(1)).yields(1)
	},
	"SQL selects by properties": func(s *session) {
		s.fill(fields{"n": "1"}, fields{"n": "7", "TAGS": "A"}, fields{"n": "9", "TAGS": "B"})
		s.pull(sql("n > 5 AND TAGS = 'A'")).yields(1).has(position(3, 3))
	},
	"SQL skips what is unknown or in error": func(s *session) {
		s.fill(nil, fields{"n": "text"}, fields{"n": "2"})
		s.pull(sql("NOT (n = 1)")).yields(2)
	},
	"SQL that does not compile filters nothing": func(s *session) {
		s.fill(nil, nil)
		s.pull(sql("n >")).yields(0, 1)
	},
	"empty SQL cannot be parsed": func(s *session) { s.pull(sql("")).is(23) },
	"registered SQL selects by properties": func(s *session) {
		s.fill(fields{"n": "1"}, fields{"n": "7"})
		s.heartbeat("c", "CLUSTERING", subscription(s.topic, "SQL92", "n > 5", 1, ""))
		s.pull(registered(1)).yields(1)
	},
	"registered SQL that does not compile is refused": func(s *session) {
		s.heartbeat("c", "CLUSTERING", subscription(s.topic, "SQL92", "n >", 1, ""))
		s.pull(registered(1)).is(27, "filter data is not exist")
	},
	"the check passes tags and good SQL": func(s *session) {
		s.checkFilter("TAG", "n >").ok()
		s.checkFilter("SQL92", "n BETWEEN 1 AND 2").ok()
	},
	"the check refuses bad SQL": func(s *session) { s.checkFilter("SQL92", "n >").is(23) },
}
