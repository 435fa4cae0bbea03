package pop

import (
	"context"
	"slices"
	"time"
)

// A wish is what a popper asks of the Demand.
type wish struct {
	messages   int // at most
	perMessage int // bytes, about
	// since is when the popper began to wait. It keeps its place if it asks again.
	since time.Time
}

// A grant lets one pop ask for some messages.
type grant struct {
	wish
	topic *topicDemand
	given chan struct{} // closed once count is set

	count      int
	isReserved bool // count and its bytes are in the Demand's sums
}

// await waits until the topic has room. The caller must end the grant.
func (t *topicDemand) await(ctx context.Context, w wish) (*grant, error) {
	g := &grant{wish: w, topic: t, given: make(chan struct{})}
	t.join(g)
	select {
	case <-g.given:
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		g.end()
		return nil, err
	}
	return g, nil
}

func (t *topicDemand) join(g *grant) {
	d := t.of
	d.mu.Lock()
	defer d.mu.Unlock()
	place := len(d.waiting)
	for place > 0 && d.waiting[place-1].since.After(g.since) {
		place--
	}
	d.waiting = slices.Insert(d.waiting, place, g)
	t.waitingGrants++
	t.afterChangeLocked(time.Now())
}

// end gives back what the grant has reserved. It may be repeated.
func (g *grant) end() {
	d := g.topic.of
	d.mu.Lock()
	defer d.mu.Unlock()
	if g.count == 0 {
		d.stopWaitingLocked(g)
	}
	if !g.isReserved {
		return
	}
	g.isReserved = false
	g.topic.pending -= g.count
	d.bytes -= g.count * g.perMessage
	now := time.Now()
	g.topic.updateReservedWorkersLocked(now)
	d.grantLocked(now)
}

func (d *Demand) stopWaitingLocked(g *grant) {
	if i := slices.Index(d.waiting, g); i >= 0 {
		d.waiting = slices.Delete(d.waiting, i, i+1)
		g.topic.waitingGrants--
	}
}

// grantLocked gives out all the room there is. The last grant may exceed the memory by one message.
func (d *Demand) grantLocked(now time.Time) {
	for d.bytes < d.byteLimit {
		g, room := d.nextLocked(now)
		if g == nil {
			return
		}
		fitMemory := max((d.byteLimit-d.bytes)/g.perMessage, 1)
		g.count = min(room, g.messages, fitMemory)
		g.isReserved = true
		g.topic.pending += g.count
		d.bytes += g.count * g.perMessage
		g.topic.updateReservedWorkersLocked(now)
		d.stopWaitingLocked(g)
		close(g.given)
	}
}

// nextLocked returns the waiting grant whose topic has room and has the fewest workers, or nil. Of equals, it is the oldest.
func (d *Demand) nextLocked(now time.Time) (next *grant, room int) {
	for _, g := range d.waiting {
		if next != nil && g.topic.workersLocked() >= next.topic.workersLocked() {
			continue
		}
		if n := g.topic.roomLocked(now); n > 0 {
			next = g
			room = n
		}
		if next != nil && next.topic.workersLocked() == 0 {
			break
		}
	}
	return next, room
}

func (t *topicDemand) workersLocked() int { return t.running + t.reservedWorkers }
