package mockbroker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	readWrite  = protocol.PermRead | protocol.PermWrite
	replyTopic = clusterName + protocol.ReplyTopicSuffix
	maxQueues  = 1 << 16 // of a topic on one broker, since statistics list them all
)

func newTopic(name string, queues, perm int) protocol.TopicConfig {
	return protocol.TopicConfig{Name: name, ReadQueues: queues, WriteQueues: queues, Perm: perm, FilterType: "SINGLE_TAG"}
}

func (s *shard) loadTopics() error {
	builtIn := []protocol.TopicConfig{
		newTopic("SELF_TEST_TOPIC", 1, readWrite),
		newTopic("OFFSET_MOVED_EVENT", 1, readWrite),
		newTopic("BenchmarkTest", 1024, readWrite),
		newTopic(clusterName, 16, readWrite|protocol.PermInherit),
		newTopic(s.name, 1, readWrite|protocol.PermInherit),
		newTopic(protocol.ScheduleTopic, max(18, len(s.DelayLevels)), readWrite),
		newTopic(protocol.HalfTopic, 1, readWrite),
		newTopic(protocol.HalfOpTopic, 1, readWrite),
		newTopic(rocketmq.DefaultTraceTopic, 1, readWrite),
		newTopic(replyTopic, 1, readWrite),
	}
	if !s.DisableTopicCreation {
		builtIn = append(builtIn, newTopic(protocol.TemplateTopic, 8, readWrite|protocol.PermInherit))
	}
	if s.Version == V5 {
		builtIn = append(builtIn, newTopic(protocol.TimerTopic, 1, readWrite))
	}
	s.topics = map[string]protocol.TopicConfig{}
	for _, t := range builtIn {
		s.topics[t.Name] = t
	}
	return loadJSON(s.store.State.Table(topicTable), s.topics)
}

func loadJSON[T any](table map[string]string, into map[string]T) error {
	for name, text := range table {
		var value T
		if err := json.Unmarshal([]byte(text), &value); err != nil {
			return fmt.Errorf("settings of %s: %w", name, err)
		}
		into[name] = value
	}
	return nil
}

// saveTopic creates or changes a topic, and tells no name server.
func (s *shard) saveTopic(t protocol.TopicConfig) error {
	if n := max(t.ReadQueues, t.WriteQueues); n > maxQueues {
		return fmt.Errorf("%w: topic %s cannot have %d queues on a broker; the mock's limit is %d", rocketmq.ErrInvalid, t.Name, n, maxQueues)
	}
	if err := s.store.State.Set(topicTable, t.Name, string(protocol.Marshal(t))); err != nil {
		return err
	}
	s.topics[t.Name] = t
	s.dataVersion++
	return nil
}

// putTopic creates or changes a topic for an operator.
func (s *shard) putTopic(t protocol.TopicConfig) error {
	if err := s.saveTopic(t); err != nil {
		return err
	}
	s.registerTopic(t)
	return nil
}

// autoCreateTopic creates a topic because a client needs it. 4.9 then registers all topics, and 5.x only this one.
func (s *shard) autoCreateTopic(t protocol.TopicConfig) error {
	if s.Version == V5 {
		return s.putTopic(t)
	}
	if err := s.saveTopic(t); err != nil {
		return err
	}
	// Registering the other topics again is slow when there are thousands, and changes only routes that were edited.
	if s.cluster.hasEditedRoutes() {
		s.registerAllTopics()
	} else {
		s.registerWith(s.cluster.nameServers, []protocol.TopicConfig{t})
	}
	return nil
}

// ensureTopic creates a topic that the broker needs for itself, such as a retry topic.
func (s *shard) ensureTopic(name string, queues int) (protocol.TopicConfig, error) {
	if t, ok := s.topics[name]; ok {
		return t, nil
	}
	t := newTopic(name, queues, readWrite)
	return t, s.autoCreateTopic(t)
}

// refuseName returns the refusal of a topic's or group's name, or nil.
func (v Version) refuseName(kind, name string, limit int) *remoting.Command {
	subject := pick(v, "The specified "+kind, "The specified "+kind+": "+name+",")
	switch {
	case strings.TrimSpace(name) == "":
		return refuse(v.invalid(), "The specified %s is blank.", kind)
	case protocol.CheckName(kind, name, len(name)) != nil:
		return refuse(v.invalid(), "%s contains illegal characters, allowing only ^[%%|a-zA-Z0-9_-]+$", subject)
	case len(name) > limit:
		return refuse(v.invalid(), "%s is longer than %s max length%s", subject, kind, pick(v, ".", fmt.Sprint(": ", limit)))
	}
	return nil
}

func (v Version) topicLimit(name string) int {
	if v == V5 && (protocol.IsRetryTopic(name) || strings.HasPrefix(name, protocol.DeadLetterPrefix)) {
		return 255
	}
	return protocol.MaxTopicLength
}

func (s *shard) isSystemTopic(name string) bool {
	return protocol.IsSystemName(name) || name == clusterName || name == s.name || name == replyTopic
}

func (s *shard) refuseTopicChange(name string) *remoting.Command {
	if refusal := s.Version.refuseName("topic", name, s.Version.topicLimit(name)); refusal != nil {
		return refusal
	}
	if s.isSystemTopic(name) {
		return refuse(s.Version.invalid(), "The topic[%s] is conflict with system topic.", name)
	}
	return nil
}

func (b *broker) createTopic(_ *request, h *protocol.CreateTopicRequest) *remoting.Command {
	if refusal := b.refuseTopicChange(h.Topic); refusal != nil {
		return refusal
	}
	if h.FilterType != "SINGLE_TAG" && h.FilterType != "MULTI_TAG" {
		return refuse(protocol.SystemError, "topicFilterType = [%s] value invalid", h.FilterType)
	}
	t := protocol.TopicConfig{
		Name: h.Topic, ReadQueues: int(h.ReadQueues), WriteQueues: int(h.WriteQueues), Perm: int(h.Perm),
		FilterType: h.FilterType, SysFlag: int(h.SysFlag),
	}
	if b.Version == V4 {
		return outcome(b.putTopic(t))
	}
	old := b.topics[h.Topic]
	attributes, err := changeAttributes(old.Attributes, h.Attributes)
	if err != nil {
		return failure(err)
	}
	t.Attributes = attributes
	t.Order = h.Order
	// 5.x registers nothing if the request repeats the topic's settings. It never sees that in a topic with attributes.
	if h.Attributes == "" && len(old.Attributes) == 0 && bytes.Equal(protocol.Marshal(t), protocol.Marshal(old)) {
		return success()
	}
	return outcome(b.putTopic(t))
}

// changeAttributes applies a list of "+key=value" and "-key".
func changeAttributes(old map[string]string, changes string) (map[string]string, error) {
	attributes := map[string]string{}
	maps.Copy(attributes, old)
	for change := range strings.FieldsFuncSeq(changes, func(r rune) bool { return r == ',' }) {
		key, value, hasValue := strings.Cut(change[1:], "=")
		switch {
		case change[0] == '-' && !hasValue:
			delete(attributes, key)
		case change[0] != '+' || !hasValue:
			return nil, fmt.Errorf("add/alter attribute format is wrong: %s", change)
		case !slices.Contains([]string{"message.type", "queue.type", "cleanup.policy", "reserve.time"}, key):
			return nil, fmt.Errorf("unsupported key: %s", key)
		case key == "message.type" && !slices.Contains([]string{"UNSPECIFIED", "NORMAL", "FIFO", "DELAY", "TRANSACTION", "PRIORITY", "LITE", "MIXED"}, value):
			return nil, errors.New("value is not in set of message types: " + value)
		default:
			attributes[key] = value
		}
	}
	return attributes, nil
}

// deleteTopic leaves the route on the name servers, which have a request of their own for that.
func (b *broker) deleteTopic(_ *request, h *protocol.TopicRequest) *remoting.Command {
	if b.isReplica() && b.Version == V4 {
		return notOnReplica()
	}
	if refusal := b.refuseTopicChange(h.Topic); refusal != nil {
		return refusal
	}
	if b.isReplica() { // 5.x's mqadmin asks it too. Here it loses the topic when its master does.
		return success()
	}
	var err error
	for _, name := range append(b.popRetryTopicsOf(h.Topic), h.Topic) {
		err = errors.Join(err, b.removeTopic(name))
	}
	return outcome(err)
}

// popRetryTopicsOf returns the retry topics that 5.x deletes together with a topic: those of the groups with offsets on it.
func (s *shard) popRetryTopicsOf(topic string) (names []string) {
	if s.Version == V4 {
		return nil
	}
	for group, topics := range s.topicsWithOffsets() {
		name := popRetryTopic(group, topic)
		if _, exists := s.topics[name]; exists && topics[topic] {
			names = append(names, name)
		}
	}
	return names
}

func (b *broker) removeTopic(name string) error {
	if _, exists := b.topics[name]; exists {
		delete(b.topics, name)
		b.dataVersion++
	}
	b.removeCounters(func(c counter) bool { return c.topic == name })
	err := errors.Join(b.checkpoints.removeTopic(name), b.store.DropTopic(name), b.store.State.Set(topicTable, name, ""))
	if b.Version == V5 {
		err = errors.Join(err, b.removeOffsets(func(k groupQueue) bool { return k.Topic == name }))
	}
	return err
}

// dataVersion is what RocketMQ's tools compare to see whether a table has changed. The mock always reports zero.
type dataVersion struct {
	Counter   int64 `json:"counter"`
	Timestamp int64 `json:"timestamp"`
}

func (b *broker) allTopics(*request) *remoting.Command {
	return successWith(struct {
		Version dataVersion                     `json:"dataVersion"`
		Topics  map[string]protocol.TopicConfig `json:"topicConfigTable"`
	}{Topics: b.topics})
}

func (b *broker) topicConfig(_ *request, h *protocol.TopicRequest) *remoting.Command {
	t, ok := b.topics[h.Topic]
	if !ok {
		return refuse(protocol.TopicNotExist, "No topic in this broker. topic: %s", h.Topic)
	}
	return successWith(t)
}
