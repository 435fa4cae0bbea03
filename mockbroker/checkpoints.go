package mockbroker

import (
	"cmp"
	"container/heap"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
)

// A checkpointID is what an ack must name, in full, to have any effect.
type checkpointID struct {
	groupQueue
	start int64 // the offset where the broker began to read
	protocol.Checkpoint
}

func (id checkpointID) key() string {
	return fmt.Sprintf("%s %d %d %d %d", id.groupQueue.key(), id.start, id.PopTime, id.InvisibleMillis, id.ReviveQueue)
}

func parseCheckpointID(key string) (id checkpointID, err error) {
	_, err = fmt.Sscanf(key, "%q %q %d %d %d %d %d", &id.group, &id.Topic, &id.ID, &id.start, &id.PopTime, &id.InvisibleMillis, &id.ReviveQueue)
	return id, err
}

// A checkpoint hides messages of one queue from a group. Its exported fields are its value in the journal.
type checkpoint struct {
	id    checkpointID
	index int // in the heap

	Made    int64   `json:"made"`
	Due     int64   `json:"due"`
	Offsets []int64 `json:"offsets"`           // of the messages that are not acknowledged; never empty
	Suspend bool    `json:"suspend,omitempty"` // their return costs no attempt
}

// newCheckpoint hides messages from now on, for the invisible time in id.
func newCheckpoint(id checkpointID, now int64, offsets []int64) *checkpoint {
	invisible := min(max(id.InvisibleMillis, 0), protocol.MaxInvisibleTime.Milliseconds())
	return &checkpoint{id: id, Made: now, Due: now + invisible, Offsets: offsets}
}

// checkpointHeap has the checkpoint that is due first on top. Ties go by offset, so that messages return in their order.
type checkpointHeap []*checkpoint

func (h checkpointHeap) Len() int { return len(h) }

func (h checkpointHeap) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(h[i].Due, h[j].Due), cmp.Compare(h[i].id.start, h[j].id.start)) < 0
}

func (h checkpointHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index = i
	h[j].index = j
}

func (h *checkpointHeap) Push(item any) {
	c := item.(*checkpoint)
	c.index = len(*h)
	*h = append(*h, c)
}

func (h *checkpointHeap) Pop() any {
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	return nil
}

// A groupTopic is a topic as one group consumes it.
type groupTopic struct{ group, topic string }

// checkpoints are all the popped messages of a shard that are neither acknowledged nor revived.
// Each change is written to the journal first.
type checkpoints struct {
	store  *store.Store
	byID   map[checkpointID]*checkpoint
	byDue  checkpointHeap
	hidden map[groupTopic]int // the number of messages
}

func loadCheckpoints(st *store.Store) (*checkpoints, error) {
	cs := &checkpoints{store: st, byID: map[checkpointID]*checkpoint{}, hidden: map[groupTopic]int{}}
	for key, value := range st.State.Table(checkpointTable) {
		id, err := parseCheckpointID(key)
		c := &checkpoint{id: id}
		if err := cmp.Or(err, json.Unmarshal([]byte(value), c)); err != nil {
			return nil, fmt.Errorf("checkpoint %s: %w", key, err)
		}
		cs.enter(c)
	}
	return cs, nil
}

// add stores a checkpoint whose id is not in use.
func (cs *checkpoints) add(c *checkpoint) error {
	if err := cs.store.RaiseFormat(popAndRecallFormat); err != nil {
		return err
	}
	if err := cs.save(c); err != nil {
		return err
	}
	cs.enter(c)
	return nil
}

// remove takes some offsets out of a checkpoint. The checkpoint ends with its last one.
func (cs *checkpoints) remove(c *checkpoint, offsets ...int64) error {
	changed := *c
	changed.Offsets = slices.DeleteFunc(slices.Clone(c.Offsets), func(offset int64) bool { return slices.Contains(offsets, offset) })
	return cs.replace(c, &changed)
}

// postpone gives a checkpoint a later time.
func (cs *checkpoints) postpone(c *checkpoint, due int64) error {
	changed := *c
	changed.Due = due
	return cs.replace(c, &changed)
}

// removeTopic ends every group's checkpoints on a topic.
func (cs *checkpoints) removeTopic(topic string) error {
	for id, c := range cs.byID {
		if id.Topic != topic {
			continue
		}
		if err := cs.remove(c, c.Offsets...); err != nil {
			return err
		}
	}
	return nil
}

// removeUnpopped takes out the messages that their group's offset has not passed, and that a pop will therefore find again.
// A kill between storing a checkpoint and storing the offset leaves those, and they would return even after an ack.
func (cs *checkpoints) removeUnpopped(offsets map[groupQueue]int64) error {
	for _, c := range slices.Clone(cs.byDue) {
		next, isStored := offsets[c.id.groupQueue]
		unpopped := slices.DeleteFunc(slices.Clone(c.Offsets), func(offset int64) bool { return offset < next })
		if !isStored || len(unpopped) == 0 {
			continue
		}
		if err := cs.remove(c, unpopped...); err != nil {
			return err
		}
	}
	return nil
}

// newest returns when the last checkpoint was made, or 0.
func (cs *checkpoints) newest() (made int64) {
	for _, c := range cs.byDue {
		made = max(made, c.Made)
	}
	return made
}

func (cs *checkpoints) replace(c, changed *checkpoint) error {
	if err := cs.save(changed); err != nil {
		return err
	}
	cs.leave(c)
	*c = *changed
	if len(c.Offsets) > 0 {
		cs.enter(c)
	}
	return nil
}

func (cs *checkpoints) save(c *checkpoint) error {
	value := ""
	if len(c.Offsets) > 0 {
		value = string(protocol.Marshal(c))
	}
	return cs.store.State.Set(checkpointTable, c.id.key(), value)
}

func (cs *checkpoints) enter(c *checkpoint) {
	cs.byID[c.id] = c
	heap.Push(&cs.byDue, c)
	cs.hidden[groupTopic{c.id.group, c.id.Topic}] += len(c.Offsets)
}

func (cs *checkpoints) leave(c *checkpoint) {
	delete(cs.byID, c.id)
	heap.Remove(&cs.byDue, c.index)
	k := groupTopic{c.id.group, c.id.Topic}
	cs.hidden[k] -= len(c.Offsets)
	if cs.hidden[k] == 0 {
		delete(cs.hidden, k)
	}
}
