// Package antspool reopens the default pool of ants, which gnet closes when it is imported. Import it beside gnet.
//
// Go initializes a package as soon as its imports are ready. This one imports only the part of gnet that closes the
// pool, so it runs right after that part, and the host's packages do not find the pool closed.
package antspool

import (
	"time"

	"github.com/panjf2000/ants/v2"
	_ "github.com/panjf2000/gnet/v2/pkg/pool/goroutine" // its init closes the pool
)

// patience is the longest that a program's start waits for the pool.
const patience = time.Second

// Reboot waits for the pool's running tasks. There are none unless an earlier init has submitted one, and that task may
// never end, so the wait has a limit. Before ants v2.12.1, Reboot did not wait, and raced with the pool's own goroutines.
func init() {
	reopened := make(chan struct{})
	go func() {
		ants.Reboot()
		close(reopened)
	}()
	select {
	case <-reopened:
	case <-time.After(patience):
	}
}
