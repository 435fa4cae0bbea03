package cluster

import (
	"slices"
	"sync"
)

// A nameServerList holds the addresses of the name servers, in the order in which to ask them. The server that
// answered last comes first.
type nameServerList struct {
	mu    sync.RWMutex // guards addrs
	addrs []string     // replaced and never changed, so a caller may keep it
}

func (l *nameServerList) get() []string {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.addrs
}

// replace sets new addresses, and returns them in their order. The old first address stays first if it is among them.
func (l *nameServerList) replace(addrs []string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.addrs) > 0 {
		addrs = rotateTo(addrs, l.addrs[0])
	}
	l.addrs = addrs
	return addrs
}

// prefer makes addr the first address, if it is in the list.
func (l *nameServerList) prefer(addr string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.addrs = rotateTo(l.addrs, addr)
}

// rotateTo returns a copy of addrs that starts with first. If first is not among them, the order stays the same.
func rotateTo(addrs []string, first string) []string {
	i := max(slices.Index(addrs, first), 0)
	return slices.Concat(addrs[i:], addrs[:i])
}
