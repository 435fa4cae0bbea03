package conformance

import (
	"strconv"
	"time"
)

// diverted is the properties that a detour through a system topic leaves behind.
func diverted(topic string) fields { return fields{"REAL_TOPIC": topic, "REAL_QID": "0"} }

func fromNow(d time.Duration) int64 { return time.Now().Add(d).UnixMilli() }

// view returns the message at a log offset.
func (s *session) view(logOffset int64) stored {
	s.t.Helper()
	return s.viewIn(s.topic, logOffset).ok().messages()[0]
}

func (s *session) viewIn(topic string, logOffset int64) reply {
	s.t.Helper()
	return s.call(33, fields{"offset": text(logOffset), "topic": topic})
}

var delayCases = cases{
	"a level waits in its queue of the schedule topic": func(s *session) {
		m := s.view(s.send(fields{"DELAY": "2"}).ok().has(fields{"queueId": "0"}).logOffset())
		s.Equal("SCHEDULE_TOPIC_XXXX", string(m.Topic))
		s.EqualValues(1, m.QueueID)
		s.Equal(s.stamped(diverted(s.topic), fields{"DELAY": "2"}), m.props)
	},
	"a level delivers a copy when its time is up": func(s *session) {
		waiting := s.view(s.send(fields{"DELAY": "2", "WAIT": "true"}).ok().logOffset())
		m := s.await(s.topic, 1)[0]
		s.GreaterOrEqual(m.StoreTime, waiting.StoreTime+3000)
		s.Equal(s.born, m.BornTime)
		s.Equal(s.stamped(diverted(s.topic), fields{"DELAY": "2", "WAIT": "true"}), m.props)
	},
	"a level past the last becomes the last": func(s *session) {
		m := s.view(s.send(fields{"DELAY": "99"}).ok().logOffset())
		s.Equal("18", m.props["DELAY"])
		s.EqualValues(17, m.QueueID)
	},
	"level 0 is no delay": func(s *session) {
		s.Equal(s.topic, string(s.view(s.send(fields{"DELAY": "0"}).ok().logOffset()).Topic))
	},
	"a level that is no number is a system error": func(s *session) { s.send(fields{"DELAY": "soon"}).is(1) },
	"a timer waits on 5.x only": func(s *session) {
		at := fromNow(time.Hour)/1000*1000 + 500
		m := s.view(s.send(fields{"TIMER_DELIVER_MS": text(at)}).ok().logOffset())
		s.Equal(on(s, s.topic, "rmq_sys_wheel_timer"), string(m.Topic))
		s.Equal(s.stamped(fields{"TIMER_DELIVER_MS": text(at)}, on(s, nil, diverted(s.topic).with(fields{"TIMER_OUT_MS": text(at - 500)}))), m.props)
	},
	"a timer is not delivered early on 5.x": func(s *session) {
		waiting := s.view(s.send(fields{"TIMER_DELAY_SEC": "2"}).ok().logOffset())
		m := s.await(s.topic, 1)[0]
		s.Equal(s.env.V5, m.LogOffset != waiting.LogOffset)
		if s.env.V5 {
			s.GreaterOrEqual(m.StoreTime, s.born+2000)
			for _, name := range []string{"TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS"} {
				_, err := strconv.ParseInt(m.props[name], 10, 64)
				s.NoError(err, name)
				delete(m.props, name)
			}
		}
		s.Equal(waiting.props, m.props)
	},
	"a timer in the past is delivered at once": func(s *session) {
		s.Equal(s.topic, string(s.view(s.send(fields{"TIMER_DELIVER_MS": "1"}).ok().logOffset()).Topic))
	},
	"a timer over three days ahead is illegal on 5.x": func(s *session) {
		s.send(fields{"TIMER_DELIVER_MS": text(fromNow(73 * time.Hour))}).is(on[int32](s, 0, 13))
	},
	"a timer that is no number is illegal on 5.x": func(s *session) {
		s.send(fields{"TIMER_DELAY_MS": "soon"}).is(on[int32](s, 0, 13))
	},
	"a level erases a timer on 5.x": func(s *session) {
		m := s.view(s.send(fields{"DELAY": "1", "TIMER_DELAY_SEC": "600"}).ok().logOffset())
		s.Equal("SCHEDULE_TOPIC_XXXX", string(m.Topic))
		s.Equal(on(s, "600", ""), m.props["TIMER_DELAY_SEC"])
	},
}

func (s *session) retries() string     { return "%RETRY%" + s.group }
func (s *session) deadLetters() string { return "%DLQ%" + s.group }

func (s *session) sendBack(m stored, changes ...fields) reply {
	return s.call(36, fields{"group": s.group, "offset": text(m.LogOffset), "delayLevel": "0", "originTopic": s.topic}.with(changes...))
}

// handedBack is the properties of a copy of first.
func (s *session) handedBack(first stored, level string) fields {
	return s.stamped(fields{"RETRY_TOPIC": s.topic, "ORIGIN_MESSAGE_ID": first.offsetID(), "WAIT": "false", "DELAY": level})
}

// sendRetry sends to the retry topic, and returns where the message was stored.
func (s *session) sendRetry(count, limit int, properties fields) stored {
	at := s.send(properties, fields{"b": s.retries(), "j": text(count), "l": text(limit)}).ok().logOffset()
	seen := s.viewIn(s.retries(), at)
	if seen.Code == 16 {
		seen = s.viewIn("%DLQ%"+s.group, at)
	}
	return seen.ok().messages()[0]
}

var retryCases = cases{
	"starts at level 3 and climbs": func(s *session) {
		first := s.fill(nil)[0]
		last := first
		for n := 1; n <= 2; n++ {
			s.sendBack(last).ok()
			last = s.await(s.retries(), n)[n-1]
			s.EqualValues(n, last.Reconsumes)
			s.Equal(s.handedBack(first, text(2+n)).with(diverted(s.retries())), last.props)
			s.Equal(first.Body, last.Body)
			s.Equal(first.BornTime, last.BornTime)
		}
	},
	"takes the level asked for": func(s *session) {
		s.sendBack(s.fill(nil)[0], fields{"delayLevel": "1"}).ok()
		s.Equal("1", s.await(s.retries(), 1)[0].props["DELAY"])
	},
	"twice makes two copies": func(s *session) {
		m := s.fill(nil)[0]
		s.sendBack(m, fields{"delayLevel": "1"}).ok()
		s.sendBack(m, fields{"delayLevel": "1"}).ok()
		s.await(s.retries(), 2)
	},
	"with a negative level is a dead letter": func(s *session) {
		first := s.fill(nil)[0]
		s.sendBack(first, fields{"delayLevel": "-1"}).ok()
		m := s.await(s.deadLetters(), 1)[0]
		s.EqualValues(1, m.Reconsumes)
		s.Equal(s.handedBack(first, "0"), m.props)
		s.route(s.deadLetters()).holds(queueData("broker-a", 6, 1))
	},
	"without the origin topic cannot become a dead letter on 5.x": func(s *session) {
		m := s.fill(nil)[0]
		s.sendBack(m, fields{"originTopic": ""}).ok()
		s.sendBack(m, fields{"originTopic": "", "delayLevel": "-1"}).is(on[int32](s, 0, 1))
	},
	"at the request's limit is a dead letter": func(s *session) {
		s.send(nil, fields{"j": "2"}).ok()
		m := s.await(s.topic, 1)[0]
		s.sendBack(m, fields{"maxReconsumeTimes": "3", "delayLevel": "1"}).ok()
		s.sendBack(m, fields{"maxReconsumeTimes": "2"}).ok()
		s.await(s.retries(), 1)
		s.await(s.deadLetters(), 1)
	},
	"at the group's limit is a dead letter": func(s *session) {
		s.send(nil, fields{"j": "16"}).ok()
		s.sendBack(s.await(s.topic, 1)[0]).ok()
		s.EqualValues(17, s.await(s.deadLetters(), 1)[0].Reconsumes)
	},
	"of an offset without a message is a system error": func(s *session) {
		m := s.fill(nil)[0]
		m.LogOffset += 1 << 40
		s.sendBack(m).is(1, "look message by offset failed")
	},
	"for a group without retry queues is dropped": func(s *session) {
		s.configureGroup(`,"retryQueueNums":0`)
		s.sendBack(s.fill(nil)[0], fields{"delayLevel": "-1"}).ok()
		s.pull(fields{"topic": s.deadLetters()}).is(17)
	},
	"to an unwritable retry topic is forbidden": func(s *session) {
		s.configureTopic(fields{"topic": s.retries(), "perm": "4"}).ok()
		s.sendBack(s.fill(nil)[0]).is(16, "sending message is forbidden")
	},
	"of a committed transaction is not a half message again": func(s *session) {
		s.end(s.sendHalf(nil), commit).ok()
		s.sendBack(s.await(s.topic, 1)[0], fields{"delayLevel": "1"}).ok()
		s.await(s.retries(), 1)
	},
	"by plain send stays a retry below the limit": func(s *session) {
		s.Equal(s.retries(), string(s.sendRetry(1, 2, nil).Topic))
	},
	"by plain send at the limit is a dead letter on 4.9 only": func(s *session) {
		s.Equal(on(s, s.deadLetters(), s.retries()), string(s.sendRetry(2, 2, nil).Topic))
	},
	"by plain send past the limit keeps its delay on 4.9": func(s *session) {
		m := s.sendRetry(3, 2, fields{"DELAY": "1"})
		s.Equal(on(s, "SCHEDULE_TOPIC_XXXX", s.deadLetters()), string(m.Topic))
		s.Equal(on(s, "1", "-1"), s.await(s.deadLetters(), 1)[0].props["DELAY"])
	},
	"by plain send is a dead letter on 5.x while the group holds a lock": func(s *session) {
		s.True(s.locks("c"))
		s.Equal(on(s, s.retries(), s.deadLetters()), string(s.sendRetry(0, 16, nil).Topic))
	},
}
