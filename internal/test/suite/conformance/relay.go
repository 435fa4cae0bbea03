package conformance

import "fmt"

func (s *session) replyHeader(to string) fields {
	return s.sendHeader(fields{"REPLY_TO_CLIENT": to, "CORRELATION_ID": "7", "MSG_TYPE": "reply"}, fields{"b": "DefaultCluster_REPLY_TOPIC", "j": "0"})
}

func (s *session) ofMember(changes ...fields) fields {
	return fields{"consumerGroup": s.group, "clientId": "c"}.with(changes...)
}

var relayCases = cases{
	"a reply reaches the producer that it names": func(s *session) {
		requester := s.connect().produce()
		sent := s.begin(s.replyHeader(s.group).request(325, "pong"))
		push := requester.next(326).holds("pong").has(fields{
			"topic": "DefaultCluster_REPLY_TOPIC", "producerGroup": s.group, "bornTimestamp": text(s.born), "reconsumeTimes": "0",
			"bornHost": s.conn.LocalAddr().String(), "storeHost": s.conn.RemoteAddr().String(),
		})
		s.Contains(push.Fields.Get("properties"), "CORRELATION_ID\x017")
		s.Contains(push.Fields.Get("properties"), "PUSH_REPLY_TIME\x01")
		requester.answer(push, 0, "")
		s.Equal("pong", string(s.viewIn("DefaultCluster_REPLY_TOPIC", sent().ok().logOffset()).ok().messages()[0].Body))
	},
	"a reply that the requester refuses is a system error": func(s *session) {
		requester := s.connect().produce()
		sent := s.begin(longNames(s.replyHeader(s.group)).request(324, "pong"))
		requester.answer(requester.next(326), 1, "")
		sent().is(1, "push reply message to "+s.group+"fail.")
	},
	"a reply does not reach a consumer": func(s *session) {
		s.join(s.group).do(s.replyHeader(s.group).request(325, "pong")).is(1, "channel of <"+s.group+"> not found")
	},
	"a reply must name its requester": func(s *session) {
		s.do(s.replyHeader("").request(325, "pong")).is(1, "reply message properties[REPLY_TO_CLIENT] is null")
	},
	"running info comes from the consumer": func(s *session) {
		member := s.connect().join("c")
		asked := s.begin(s.ofMember(fields{"jstackEnable": "true"}).request(307, ""))
		member.answer(member.next(307).has(s.ofMember(fields{"jstackEnable": "true"})), 0, `{"properties":{"a":"b"}}`)
		asked().ok().holds(`{"properties":{"a":"b"}}`)
	},
	"running info of an absent consumer is a system error": func(s *session) {
		s.call(307, s.ofMember()).is(1, "The Consumer <"+s.group+"> <c> not online")
	},
	"consuming directly hands the consumer the stored message": func(s *session) {
		m, member := s.fill(nil)[0], s.connect().join("c")
		asked := s.begin(s.ofMember(fields{"msgId": m.offsetID()}).request(309, ""))
		req := member.next(309).has(s.ofMember(fields{"brokerName": "broker-a"}))
		s.Equal([]stored{m}, req.messages())
		member.answer(req, 0, `{"consumeResult":"CR_SUCCESS"}`)
		asked().ok().holds("CR_SUCCESS")
	},
	"consuming directly by an absent consumer is a system error": func(s *session) {
		s.call(309, s.ofMember(fields{"msgId": s.fill(nil)[0].offsetID()})).is(1, "not online")
	},
	"status gathers the members' offsets": func(s *session) {
		member, names := s.connect().join("c"), fields{"topic": s.topic, "group": s.group}
		asked := s.begin(names.request(223, ""))
		member.answer(member.next(221).has(names), 0, fmt.Sprintf(`{"messageQueueTable":{%s:7}}`, s.mq(0)))
		asked().ok().holds(fmt.Sprintf(`"consumerTable":{"c":{%s:7}}`, s.mq(0)))
	},
	"status of an empty group is a system error": func(s *session) {
		s.call(223, fields{"topic": s.topic, "group": s.group}).is(1)
	},
}
