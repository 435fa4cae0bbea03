package conformance

import (
	"time"

	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// fillApart stores two messages with at least 10 ms between them, and returns their store times.
func (s *session) fillApart() (first, second int64) {
	first = s.fill(nil)[0].StoreTime
	testenv.Await(s.t, "time to pass", func() bool { return time.Now().UnixMilli() > first+10 })
	s.send(nil).ok()
	return first, s.await(s.topic, 2)[1].StoreTime
}

func (s *session) searchIs(offset int, at int64, changes ...fields) {
	s.t.Helper()
	s.call(29, s.queue(fields{"timestamp": text(at)}).with(changes...)).ok().has(fields{"offset": text(offset)})
}

func (s *session) reset(changes ...fields) reply {
	return s.call(222, fields{"topic": s.topic, "group": s.group, "timestamp": "0", "isForce": "true"}.with(changes...))
}

var offsetCases = cases{
	"is stored for each group and queue": func(s *session) {
		s.configureGroup("")
		s.commit(3).ok()
		s.commit(4, fields{"queueId": "1"}).ok()
		s.commit(5, fields{"consumerGroup": "TOOLS_CONSUMER"}).ok()
		s.committedIs(3)
	},
	"only stored ones are in the table of all": func(s *session) {
		s.fill(nil)
		s.configureGroup("")
		s.committedIs(0)
		s.NotContains(string(s.call(43, nil).ok().Body), s.topic+"@"+s.group)
		s.commit(7).ok()
		s.commit(0, fields{"queueId": "1"}).ok()
		s.call(43, nil).ok().holds(`"offsetTable":{`, `"`+s.topic+"@"+s.group+`":{0:7,1:0}`)
	},
	"may move back": func(s *session) {
		s.configureGroup("")
		s.commit(9).ok()
		s.commit(2).ok()
		s.committedIs(2)
	},
	"of an unknown group is refused on 5.x": func(s *session) { s.commit(1).is(on[int32](s, 0, 26)) },
	"of an unknown topic is refused on 5.x": func(s *session) {
		s.configureGroup("")
		s.commit(1, fields{"topic": s.group}).is(on[int32](s, 0, 17))
	},
	"of a new group on a young queue is 0": func(s *session) {
		s.fill(nil)
		s.committedIs(0)
	},
	"of a new group on an empty queue is missing on 5.x": func(s *session) {
		s.call(14, s.groupQueue()).is(on[int32](s, 0, 22))
	},
	"of a new group is missing on request on 5.x": func(s *session) {
		s.fill(nil)
		s.call(14, s.groupQueue(fields{"setZeroIfNotFound": "false"})).is(on[int32](s, 0, 22))
	},
	"the ends of a queue": func(s *session) {
		s.fill(nil, nil)
		s.call(31, s.queue()).ok().has(fields{"offset": "0"}).hasOnly("offset")
		s.call(30, s.queue()).ok().has(fields{"offset": "2"}).hasOnly("offset")
	},
	"the ends of an unknown topic are 0": func(s *session) {
		s.call(31, s.queue(fields{"topic": s.group})).ok().has(fields{"offset": "0"})
		s.call(30, s.queue(fields{"topic": s.group})).ok().has(fields{"offset": "0"})
	},
	"the earliest store time": func(s *session) {
		s.call(32, s.queue()).ok().has(fields{"timestamp": "-1"})
		first, _ := s.fillApart()
		s.call(32, s.queue()).ok().has(fields{"timestamp": text(first)})
	},
	"search of an empty queue gives 0": func(s *session) { s.searchIs(0, s.born) },
	"search finds an exact time and the start": func(s *session) {
		first, second := s.fillApart()
		s.searchIs(1, second)
		s.searchIs(0, first-5000)
	},
	"search between two gives the nearer on 4.9 and the later on 5.x": func(s *session) {
		first, second := s.fillApart()
		s.searchIs(on(s, 0, 1), first+1)
		s.searchIs(1, second-1)
	},
	"search after the last gives it on 4.9 and the end on 5.x": func(s *session) {
		_, second := s.fillApart()
		s.searchIs(on(s, 1, 2), second+5000)
	},
	"search for an upper bound gives the earlier on 5.x": func(s *session) {
		_, second := s.fillApart()
		s.searchIs(on(s, 1, 0), second-1, fields{"boundaryType": "UPPER"})
	},
	"reset of an unknown topic is refused": func(s *session) { s.reset(fields{"topic": s.group}).is(on[int32](s, 1, 17)) },
	"reset of an unknown group is refused": func(s *session) { s.reset().is(on[int32](s, 1, 26)) },
	"reset of an offline group works on 5.x only": func(s *session) {
		s.consumeTwo()
		s.reset().is(on[int32](s, 206, 0))
		s.committedIs(on(s, 2, 0))
	},
	"reset reaches a member by a request on 4.9 and by a pull on 5.x": func(s *session) {
		s.consumeTwo()
		s.join("c")
		s.reset().ok().holds(`{"offsetTable":{{`, s.mq(0)+":0", s.mq(1)+":0")
		if !s.env.V5 {
			s.True(s.next(220).has(fields{"topic": s.topic, "group": s.group, "timestamp": "0"}).holds(s.mq(0) + ":0").Oneway)
			s.committedIs(2)
			return
		}
		s.commit(2).is(0, "Offset has been previously reset")
		s.committedIs(0)
		s.pull(fields{"queueOffset": "2"}).is(21, "OFFSET_RESET").has(position(0, 2))
		s.pull().yields(0, 1)
	},
	"reset moves forward only by force on 4.9": func(s *session) {
		s.consumeTwo()
		s.commit(1).ok()
		s.join("c")
		s.reset(fields{"timestamp": "-1", "isForce": "false"}).ok().holds(s.mq(0) + on(s, ":1", ":2"))
	},
	"reset takes a queue and an offset on 5.x": func(s *session) {
		s.consumeTwo()
		s.join("c")
		s.reset(fields{"queueId": "0", "offset": "1"}).ok().holds(s.mq(0) + on(s, ":0", ":1"))
		s.reset(fields{"queueId": "0", "offset": "9"}).is(on[int32](s, 0, 1))
	},
}

// consumeTwo stores two messages, and commits the end of both queues.
func (s *session) consumeTwo() {
	s.fill(nil, nil)
	s.configureGroup("")
	s.commit(2).ok()
	s.commit(0, fields{"queueId": "1"}).ok()
}
