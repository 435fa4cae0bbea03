package mockbroker

import (
	"fmt"
	"maps"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// The broker ids of the two roles.
const (
	masterID  = 0
	replicaID = 1
)

// copyInterval is how often a replica copies its master's offsets, on the cluster's clock.
const copyInterval = 10 * time.Second

// Failover makes Replica(i) the master, and Broker(i) its replica. The routes and those two methods show the new roles
// at once. The replica must be running. The master may be stopped, and is then a replica when it starts again.
//
// No message is lost, but offsets can be. A replica copies its master's offsets every 10 s on the cluster's clock, while
// both run. The new master has only its last copy, and the commits that it received as a replica since then. To lose
// no offset, call Advance(10 * time.Second) while the master still runs.
//
// The old master keeps its connections. It refuses sends. It accepts commits, but the new master never sees them.
// Members, locks and injected faults stay with the server that has them.
//
// The error matches [rocketmq.ErrClosed] after Close, and [rocketmq.ErrInvalid] if there is no running replica i.
func (c *Cluster) Failover(i int) error {
	if !c.opts.Replicas {
		return fmt.Errorf("%w: a failover needs mockbroker.Options.Replicas", rocketmq.ErrInvalid)
	}
	if i < 0 || i >= len(c.shards) {
		return fmt.Errorf("%w: there is no broker %d; the last one is %d", rocketmq.ErrInvalid, i, len(c.shards)-1)
	}
	s := c.shards[i]
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.closed.Load() {
		return rocketmq.ErrClosed
	}
	if !s.replica().server.running {
		return fmt.Errorf("%w: the replica of %s is stopped, so it cannot become the master", rocketmq.ErrInvalid, s.name)
	}
	if err := s.swapOffsets(); err != nil {
		return fmt.Errorf("store the offsets of the new master of %s: %w", s.name, err)
	}
	s.swapRoles()
	return nil
}

// swapOffsets gives the master's place the replica's offsets, in the journal too. What the master had becomes the copy.
func (s *shard) swapOffsets() error {
	s.copyOffsetsIfDue()
	ofMaster := maps.Clone(s.offsets)
	ofReplica := maps.Clone(s.copiedOffsets)
	maps.Copy(ofReplica, s.replica().ownOffsets)

	for k := range ofMaster {
		if _, kept := ofReplica[k]; kept {
			continue
		}
		if err := s.deleteOffset(k); err != nil {
			return err
		}
	}
	for k, offset := range ofReplica {
		if err := s.storeOffset(k, offset); err != nil {
			return err
		}
	}
	s.copiedOffsets = ofMaster
	clear(s.replica().ownOffsets)
	return nil
}

func (s *shard) swapRoles() {
	demoted, promoted := s.master(), s.replica()
	demoted.id, promoted.id = replicaID, masterID
	clear(promoted.poppedOnReplica)
	s.stopChores()
	promoted.startChores()
	s.scheduleCopies()

	for _, n := range s.cluster.nameServers {
		n.swapIDs(s.name)
	}
	s.registerAll()
}

// swapIDs exchanges the ids of a master and its replica in one step, so that no route lists a server twice.
func (n *nameServer) swapIDs(brokerName string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	swapped := protocol.BrokerAddrs{}
	if addr, listed := n.brokers[brokerName][replicaID]; listed {
		swapped[masterID] = addr
	}
	if addr, listed := n.brokers[brokerName][masterID]; listed {
		swapped[replicaID] = addr
	}
	n.brokers[brokerName] = swapped
}

// scheduleCopies begins or ends the replica's copying, after a server has started, stopped or changed its role.
func (s *shard) scheduleCopies() {
	s.copyOffsetsIfDue()
	s.nextCopy = 0
	if s.Replicas && s.master().server.running && s.replica().server.running {
		s.nextCopy = s.now() + copyInterval.Milliseconds()
	}
}

// copyOffsetsIfDue makes the replica's copy, if the time for one has passed. No timer calls it. It is called before
// offsets change and before the copy is used, so it finds the offsets as they were when the copy fell due.
func (s *shard) copyOffsetsIfDue() {
	if s.nextCopy == 0 {
		return
	}
	now, interval := s.now(), copyInterval.Milliseconds()
	if now < s.nextCopy {
		return
	}
	sinceDue := (now - s.nextCopy) % interval
	s.nextCopy = now - sinceDue + interval

	// RocketMQ replaces a group's offsets a topic at a time, and leaves the topics for which the master has none.
	onMaster := map[groupTopic]bool{}
	for k := range s.offsets {
		onMaster[groupTopic{k.group, k.Topic}] = true
	}
	replaced := func(k groupQueue, _ int64) bool { return onMaster[groupTopic{k.group, k.Topic}] }
	maps.DeleteFunc(s.replica().ownOffsets, replaced)
	maps.DeleteFunc(s.copiedOffsets, replaced)
	maps.Copy(s.copiedOffsets, s.offsets)
}
