package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// masterID is the broker id of a master. Every other id is that of a replica.
const masterID = 0

// A Broker is a master and its replicas. It never changes after it is made.
type Broker struct {
	Name, Cluster string
	// Addrs are the addresses that the name server lists, by broker id.
	Addrs map[int64]string
	// Master is Addrs[0]. While the name server lists no master, it is the address that the master had last. It is
	// empty if the client has never seen a master.
	Master string

	// unrefreshed says that the client has forgotten the routes that list the broker, so its addresses may be out of date.
	unrefreshed bool
}

// newBroker makes a Broker from a name server's answer. previous is what was known of it before, and may be nil.
func newBroker(data protocol.BrokerData, previous *Broker) *Broker {
	b := &Broker{Name: data.Name, Cluster: data.Cluster, Addrs: make(map[int64]string, len(data.Addrs))}
	for id, addr := range data.Addrs {
		b.Addrs[id] = dialable(addr)
	}
	b.Master = b.Addrs[masterID]
	if b.Master == "" && previous != nil {
		becameReplica := slices.Contains(b.Replicas(), previous.Master)
		if !becameReplica {
			b.Master = previous.Master
		}
	}
	return b
}

func (b *Broker) withUnrefreshed(unrefreshed bool) *Broker {
	changed := *b
	changed.unrefreshed = unrefreshed
	return &changed
}

func (b *Broker) hasListedMaster() bool { return b.Addrs[masterID] != "" }

// Replicas returns the addresses other than the master's, by ascending id.
func (b *Broker) Replicas() []string {
	var addrs []string
	for _, id := range slices.Sorted(maps.Keys(b.Addrs)) {
		if id != masterID {
			addrs = append(addrs, b.Addrs[id])
		}
	}
	return addrs
}

// ReadAddrs returns the addresses in the order in which to try them for reading. A master that the name server no
// longer lists comes last.
func (b *Broker) ReadAddrs() []string {
	replicas := b.Replicas()
	switch {
	case b.hasListedMaster():
		return append([]string{b.Master}, replicas...)
	case b.Master != "":
		return append(replicas, b.Master)
	default:
		return replicas
	}
}

// Broker returns what is known of the broker with that name, or nil. For the broker of a queue, use BrokerFor.
func (c *Client) Broker(name string) *Broker { return c.routes.knownBrokers()[name] }

// BrokerAt returns the name of the broker at addr, or "". Behind a proxy, several brokers have the same address, and
// BrokerAt returns any of them.
func (c *Client) BrokerAt(addr string) string {
	for name, b := range c.routes.knownBrokers() {
		if b.Master == addr || slices.Contains(b.Replicas(), addr) {
			return name
		}
	}
	return ""
}

// BrokerFor returns the broker that serves q now. It is the one place that decides this, so no other code may take
// q.Broker for a broker's name. It makes no request and takes no lock. A broker that no route has listed yet has a name
// and no address. So has the broker of a logical queue whose leader is not known.
func (c *Client) BrokerFor(q rocketmq.Queue) *Broker {
	if b := c.Broker(q.Broker); b != nil {
		return b
	}
	leader, isClaimed := c.routes.knownClaims()[q.Topic][q]
	if !isClaimed {
		return &Broker{Name: q.Broker}
	}
	if b := c.Broker(leader.broker); b != nil {
		return b
	}
	return &Broker{Name: leader.broker}
}

// Master returns the address of the master that serves q. It fetches the topic's route if the broker is unknown,
// or if its address may be out of date.
func (c *Client) Master(ctx context.Context, q rocketmq.Queue) (string, error) {
	b := c.BrokerFor(q)
	if b.Addrs == nil {
		if _, err := c.Route(ctx, q.Topic); err != nil {
			return "", err
		}
		b = c.BrokerFor(q)
	}
	if b.unrefreshed {
		recallCtx, cancel := context.WithTimeout(ctx, recallTimeout)
		_, _ = c.Route(recallCtx, q.Topic) // if this fails, the old address is the best there is
		cancel()
		b = c.BrokerFor(q)
	}
	if b.Master == "" {
		c.Stale(q.Topic)
		if protocol.IsLogical(q) && b.Name == q.Broker {
			return "", fmt.Errorf("rocketmq: the route of static topic %q has no leader for queue %d", q.Topic, q.ID)
		}
		return "", fmt.Errorf("rocketmq: the route of topic %q has no master for broker %q", q.Topic, b.Name)
	}
	return b.Master, nil
}
