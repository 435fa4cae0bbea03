package cluster

import "sync/atomic"

// A TopicUse tells the client whether a topic is idle. Its methods need no lock.
//
// A topic that is forgotten and then used again has a new TopicUse. So the owner can identify its own state for the topic
// by this pointer, and drop that state in Options.OnForget while the topic is already in use again.
type TopicUse struct {
	holds atomic.Int64
	used  atomic.Bool // since the last call of takeUsed
}

// Hold keeps the topic from being forgotten until Release. The caller must have a hold already, from Client.Hold.
// Hold does nothing if u is nil.
func (u *TopicUse) Hold() {
	if u != nil {
		u.holds.Add(1)
	}
}

// Release ends one hold. It does nothing if u is nil.
func (u *TopicUse) Release() {
	if u != nil {
		u.markUsed()
		u.holds.Add(-1)
	}
}

func (u *TopicUse) markUsed() {
	if !u.used.Load() { // reading is cheaper than writing, and every send comes here
		u.used.Store(true)
	}
}

// takeUsed reports whether the topic is held, or has been used since the last call.
func (u *TopicUse) takeUsed() bool {
	isHeld := u.holds.Load() > 0 // first, because Release marks the use before it ends the hold
	wasUsed := u.used.Swap(false)
	return isHeld || wasUsed
}
