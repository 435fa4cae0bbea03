package offset

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

var (
	errNoReplica     = errors.New("no replica took the offset")
	errNoneOnReplica = errors.New("the replicas have no offset")
)

// OnBrokers returns the Store that keeps each offset on its queue's master. While a master is down, it uses a replica.
func OnBrokers(env *part.Env) Store { return brokerStore{env} }

type brokerStore struct{ env *part.Env }

func (brokerStore) Open() error  { return nil }
func (brokerStore) Close() error { return nil }

func (brokerStore) traits() traits {
	return traits{lostWithBroker: true, checkEvery: 10 * time.Second}
}

func (s brokerStore) destination(q rocketmq.Queue) string { return s.env.Cluster.BrokerFor(q).Name }
func (s brokerStore) server(q rocketmq.Queue) string      { return s.env.Cluster.BrokerFor(q).Master }

func (s brokerStore) isReplicated(q rocketmq.Queue) bool {
	return s.env.Cluster.BrokerFor(q).IsReplicated()
}

func (s brokerStore) lookUp(ctx context.Context, q rocketmq.Queue) (lookup, error) {
	result, err := s.lookUpOnMaster(ctx, q)
	if !errors.Is(err, remoting.ErrNotSent) {
		return result, err
	}
	// A replica may be behind its master. So it is believed only if it says that the group has made progress.
	replicaAnswered := false
	for _, addr := range s.env.Cluster.BrokerFor(q).Replicas() {
		offset, _, replicaErr := s.env.Cluster.CommittedAt(ctx, addr, s.env.Group, q)
		if replicaErr == nil && offset > 0 {
			return lookup{offset: offset, found: true}, nil
		}
		replicaAnswered = replicaAnswered || replicaErr == nil
	}
	if replicaAnswered {
		return lookup{}, fmt.Errorf("%w, and %w", err, errNoneOnReplica)
	}
	return lookup{}, err
}

func (s brokerStore) lookUpOnMaster(ctx context.Context, q rocketmq.Queue) (lookup, error) {
	addr, err := s.master(ctx, q)
	if err != nil {
		return lookup{}, err
	}
	offset, found, err := s.env.Cluster.CommittedAt(ctx, addr, s.env.Group, q)
	if err != nil || !found {
		return lookup{}, err
	}
	if offset > 0 {
		return lookup{offset: offset, found: true}, nil
	}
	isV5, err := s.env.Cluster.IsV5(ctx, addr)
	if err != nil {
		return lookup{}, err
	}
	return lookup{found: true, ambiguous: !isV5}, nil
}

func (s brokerStore) write(ctx context.Context, commits []commit) {
	errs := askEach(queuesOf(commits), s.destination, func(i int) error {
		return s.writeToMaster(ctx, commits[i].queue, commits[i].offset)
	})
	var (
		unsent       []*commit
		unsentQueues []rocketmq.Queue
	)
	for i, err := range errs {
		commits[i].err = err
		if errors.Is(err, remoting.ErrNotSent) {
			unsent = append(unsent, &commits[i])
			unsentQueues = append(unsentQueues, commits[i].queue)
		}
	}

	errs = askEach(unsentQueues, s.destination, func(i int) error {
		return s.writeToReplica(ctx, unsent[i].queue, unsent[i].offset)
	})
	for i, err := range errs {
		if err == nil {
			unsent[i].err = nil
			unsent[i].onReplica = true
		}
	}
	s.copyToReplicas(ctx, commits)
}

// copyToReplicas gives the replicas the commits that must not wait for their own copy, which they make every 10 s.
// If one of them becomes the master before that, nobody is left to repair a last commit, and a reset would be undone.
func (s brokerStore) copyToReplicas(ctx context.Context, commits []commit) {
	var urgent []commit
	for _, c := range commits {
		if (c.last || c.moved) && !c.onReplica && s.isReplicated(c.queue) {
			urgent = append(urgent, c)
		}
	}
	askEach(queuesOf(urgent), s.destination, func(i int) error {
		c := urgent[i]
		return s.env.Cluster.TellReplicas(ctx, c.queue, s.env.Cluster.CommitRequest(s.env.Group, c.queue, c.offset))
	})
}

func (s brokerStore) writeToMaster(ctx context.Context, q rocketmq.Queue, offset int64) error {
	addr, err := s.master(ctx, q)
	if err != nil {
		return err
	}
	err = s.env.Cluster.CommitAt(ctx, addr, s.env.Group, q, offset)
	code, _ := cluster.Code(err)
	// The leader of a logical queue passes a commit on to the offset's own broker, and hides why that one refuses it.
	mayLackGroup := code == protocol.GroupNotExist || code == protocol.SystemError && protocol.IsLogical(q)
	if !mayLackGroup {
		return err
	}
	// A consumer that assigns its own queues sends no heartbeat, which would create the group. A pull does so too.
	if _, _, pullErr := s.env.Cluster.Read(ctx, s.env.Group, q, offset, 1); pullErr != nil {
		return err
	}
	return s.env.Cluster.CommitAt(ctx, addr, s.env.Group, q, offset)
}

// writeToReplica returns nil if any replica took the offset.
func (s brokerStore) writeToReplica(ctx context.Context, q rocketmq.Queue, offset int64) error {
	failures := errNoReplica
	for _, addr := range s.env.Cluster.BrokerFor(q).Replicas() {
		err := s.env.Cluster.CommitAt(ctx, addr, s.env.Group, q, offset)
		if err == nil {
			return nil
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

func (s brokerStore) report(commits []commit) {
	for _, c := range commits {
		s.env.Faults.Note(fault.OpCommit, c.queue, c.err)
	}
}

// master is the master's address. If there is none, the error matches remoting.ErrNotSent.
func (s brokerStore) master(ctx context.Context, q rocketmq.Queue) (string, error) {
	addr, err := s.env.Cluster.Master(ctx, q)
	if err != nil {
		return "", fmt.Errorf("%w: %w", remoting.ErrNotSent, err)
	}
	return addr, nil
}
