package mockbroker

import (
	"maps"
	"slices"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

// AppendAndDisconnect stores a message on the first broker. Before the pop that it wakes can read, that pop's connection ends.
func (c *Cluster) AppendAndDisconnect(pop *protocol.PopRequest, body string) error {
	s := c.shards[0]
	s.mu.Lock()
	defer s.mu.Unlock()
	oldest := s.master().pops.lines[lineOf(pop)].Front().Value.(*heldPop)
	defer s.master().server.drop(oldest.req.conn)
	return s.append(&protocol.Record{Topic: []byte(pop.Topic), Body: []byte(body), BornHost: s.master().server.addr})
}

// ServedCodes returns the request codes that have a handler on either line.
func ServedCodes() (broker, nameServer []int32) {
	return slices.AppendSeq(slices.Collect(maps.Keys(brokerHandlers)), maps.Keys(v5BrokerHandlers)), slices.Collect(maps.Keys(nameServerHandlers))
}
