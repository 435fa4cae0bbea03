package conformance

import (
	"time"

	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// The decisions on a transaction.
const (
	unknown  = "0"
	commit   = "8"
	rollback = "12"
)

func (s *session) halfProperties() fields { return fields{"TRAN_MSG": "true", "PGROUP": s.group} }

// sendHalf returns the fields that name the half message.
func (s *session) sendHalf(properties fields) fields {
	resp := s.send(s.halfProperties().with(properties), fields{"f": "4"}).ok()
	return fields{"tranStateTableOffset": resp.Fields.Get("queueOffset"), "commitLogOffset": text(resp.logOffset())}
}

func (s *session) endHeader(half fields, decision string) fields {
	return fields{"producerGroup": s.group, "commitOrRollback": decision, "msgId": "ID", "fromTransactionCheck": "false"}.with(half)
}

func (s *session) end(half fields, decision string) reply {
	s.t.Helper()
	return s.call(37, s.endHeader(half, decision))
}

// checked returns the fields with which to answer a check.
func checked(check reply) fields {
	return fields{
		"tranStateTableOffset": check.Fields.Get("tranStateTableOffset"), "commitLogOffset": check.Fields.Get("commitLogOffset"),
		"fromTransactionCheck": "true",
	}
}

// stillEmpty checks that a plain message becomes the first in the queue.
func (s *session) stillEmpty() {
	s.t.Helper()
	s.send(nil).ok().has(fields{"queueOffset": "0"})
}

func (s *session) storedHalf() fields {
	return s.stamped(s.halfProperties(), diverted(s.topic), on(s, nil, fields{"__transactionId__": "ID"}))
}

var transactionCases = cases{
	"a half message waits in the half topic": func(s *session) {
		resp := s.send(s.halfProperties(), fields{"f": "4"}).ok()
		m := s.view(resp.logOffset())
		s.Equal("RMQ_SYS_TRANS_HALF_TOPIC", string(m.Topic))
		s.Equal(resp.number("queueOffset"), m.QueueOffset)
		s.Zero(m.SysFlag)
		s.Equal(s.storedHalf(), m.props)
		s.stillEmpty()
	},
	"a commit delivers a copy": func(s *session) {
		half := s.sendHalf(nil)
		s.end(half, commit).ok()
		m := s.await(s.topic, 1)[0]
		s.EqualValues(8, m.SysFlag)
		s.Equal(half["commitLogOffset"], text(m.PreparedOffset))
		s.Equal(s.storedHalf().with(on(s, nil, fields{"REAL_TOPIC": "", "REAL_QID": ""})), m.props)
	},
	"a rollback delivers nothing": func(s *session) {
		s.end(s.sendHalf(nil), rollback).ok()
		s.stillEmpty()
	},
	"two commits deliver twice": func(s *session) {
		half := s.sendHalf(nil)
		s.end(half, commit).ok()
		s.end(half, commit).ok()
		s.await(s.topic, 2)
	},
	"a commit after a rollback delivers": func(s *session) {
		half := s.sendHalf(nil)
		s.end(half, rollback).ok()
		s.end(half, commit).ok()
		s.await(s.topic, 1)
	},
	"an unknown decision is never answered": func(s *session) {
		s.unanswered(s.endHeader(s.sendHalf(nil), unknown).request(37, ""))
	},
	"another group cannot end it": func(s *session) {
		s.end(s.sendHalf(nil).with(fields{"producerGroup": "other"}), commit).is(1, "The producer group wrong")
	},
	"a wrong queue offset cannot end it": func(s *session) {
		s.end(s.sendHalf(nil).with(fields{"tranStateTableOffset": "-5"}), commit).is(1, "The transaction state table offset wrong")
	},
	"a wrong log offset cannot end it": func(s *session) {
		s.end(s.sendHalf(nil).with(fields{"commitLogOffset": "1099511627776"}), commit).is(1, "Find prepared transaction message failed")
	},
	"a check names a new copy and its answer counts": func(s *session) {
		half := s.sendHalf(nil)
		check := s.produce().next(39).has(fields{"msgId": "ID", "transactionId": "ID", "topic": on(s, "", "RMQ_SYS_TRANS_HALF_TOPIC")})
		s.True(check.Oneway)
		s.NotEqual(half["commitLogOffset"], check.Fields.Get("commitLogOffset"))
		m := check.messages()[0]
		s.Equal(s.topic, string(m.Topic))
		s.NotEmpty(m.props["TRANSACTION_CHECK_TIMES"])
		s.Equal(s.storedHalf().with(fields{"WAIT": "false"}), m.props.with(fields{"TRANSACTION_CHECK_TIMES": ""}))
		s.end(checked(check), commit).ok()
		s.await(s.topic, 1)
	},
	"checks go on and are counted while the answer is unknown": func(s *session) {
		s.produce()
		s.sendHalf(nil)
		for _, count := range []string{"1", "2"} {
			check := s.next(39)
			s.Equal(count, check.messages()[0].props["TRANSACTION_CHECK_TIMES"])
			s.NoError(s.conn.Oneway(s.ctx, s.endHeader(checked(check), unknown).request(37, "")))
		}
	},
	"immunity puts off the first check": func(s *session) {
		s.produce()
		s.sendHalf(fields{"CHECK_IMMUNITY_TIME_IN_SECONDS": "3"})
		s.next(39)
		s.GreaterOrEqual(fromNow(0), s.born+3000)
	},
	"a decision after the immunity is refused on 5.x": func(s *session) {
		half := s.sendHalf(fields{"CHECK_IMMUNITY_TIME_IN_SECONDS": "1"})
		late := time.Now().Add(1100 * time.Millisecond)
		testenv.Await(s.t, "the immunity to end", func() bool { return time.Now().After(late) })
		s.end(half, commit).is(on[int32](s, 0, 604))
	},
}
