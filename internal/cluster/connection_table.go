package cluster

import (
	"sync"

	"github.com/rocketmq/rocketmq"
)

// An endpoint identifies a connection. A broker counts a group's members by connection, so the client must have only
// one connection to it that carries heartbeats. Connections to name servers, those of Ping and CallMasterAside, and a
// proxy's lanes carry none.
type endpoint struct {
	addr       string
	heartbeats bool
	lane       lane
}

func withHeartbeats(addr string) endpoint    { return endpoint{addr: addr, heartbeats: true} }
func withoutHeartbeats(addr string) endpoint { return endpoint{addr: addr} }
func inLane(addr string, l lane) endpoint    { return endpoint{addr: addr, lane: l} }

// A connectionTable holds the connection that new calls use, for each endpoint.
type connectionTable struct {
	client *Client

	mu         sync.RWMutex // guards byEndpoint
	byEndpoint map[endpoint]*connection
}

func newConnectionTable(client *Client) *connectionTable {
	return &connectionTable{client: client, byEndpoint: map[endpoint]*connection{}}
}

// find returns the connection to an endpoint if it is open or still opening. Otherwise it returns nil.
func (t *connectionTable) find(to endpoint) *connection {
	t.mu.RLock()
	conn := t.byEndpoint[to]
	t.mu.RUnlock()
	if conn == nil || conn.hasEnded() {
		return nil
	}
	return conn
}

// findOpen returns the connection to an endpoint if a call can use it now. Otherwise it returns nil.
func (t *connectionTable) findOpen(to endpoint) *connection {
	t.mu.RLock()
	conn := t.byEndpoint[to]
	t.mu.RUnlock()
	if conn == nil || conn.isOpening() || conn.hasEnded() {
		return nil
	}
	return conn
}

// findOrDial returns the connection to an endpoint, and starts one if there is none. The connection may still be
// opening. findOrDial fails only if the client is closed.
func (t *connectionTable) findOrDial(to endpoint) (*connection, error) {
	if conn := t.find(to); conn != nil {
		return conn, nil
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if conn := t.byEndpoint[to]; conn != nil && !conn.hasEnded() {
		return conn, nil // another goroutine was faster
	}
	conn := newConnection(t.client, to)
	started := t.client.goroutines.start(conn.run)
	if !started {
		return nil, rocketmq.ErrClosed
	}
	t.byEndpoint[to] = conn
	return conn, nil
}

// retire takes conn out of use. New calls get a new connection, and conn closes after its calls have had time to end.
func (t *connectionTable) retire(conn *connection) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byEndpoint[conn.endpoint] == conn {
		delete(t.byEndpoint, conn.endpoint)
	}
	conn.endUse()
}

// toBrokers returns the connections that carry heartbeats.
func (t *connectionTable) toBrokers() []*connection {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var conns []*connection
	for _, conn := range t.byEndpoint {
		if conn.heartbeats {
			conns = append(conns, conn)
		}
	}
	return conns
}
