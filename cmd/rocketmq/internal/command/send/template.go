package send

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/when"
	"github.com/rocketmq/rocketmq/producer"
)

// A template is what the flags say of every message.
type template struct {
	tag, shardingKey string
	keys, pairs      []string
	delay            time.Duration
	delayLevel       int
	at               string

	// parse sets these.
	topic      string
	properties map[string]string
	deliverAt  time.Time
}

func (t *template) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&t.tag, "tag", "t", "", "the `tag`")
	flags.StringArrayVarP(&t.keys, "key", "k", nil, "a `key` by which find can look the message up; may be repeated")
	flags.StringArrayVarP(&t.pairs, "property", "p", nil, "a property, as `name=value`; may be repeated")
	flags.StringVar(&t.shardingKey, "sharding-key", "", "messages with the same `key` go to one queue, in order")
	cli.DurationVar(flags, &t.delay, "delay", 0, "deliver after this long, such as 90m (RocketMQ 5.x)")
	flags.StringVar(&t.at, "at", "", "deliver at this `time`, such as \"2026-12-27 10:00\" (RocketMQ 5.x)")
	flags.IntVar(&t.delayLevel, "delay-level", 0, "deliver after the delay of this `level`, from 1 to 18")
	cmd.MarkFlagsMutuallyExclusive("delay", "at", "delay-level")
}

func (t *template) parse(topic string, now time.Time) (err error) {
	t.topic = topic
	t.properties = map[string]string{}
	for _, pair := range t.pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("--property %q is not name=value", pair)
		}
		t.properties[name] = value
	}
	if t.at == "" {
		return nil
	}
	t.deliverAt, err = when.Future(t.at, now)
	if err != nil {
		return fmt.Errorf("--at: %w", err)
	}
	if t.deliverAt.Before(now) {
		return fmt.Errorf("--at: %s is in the past", when.Format(t.deliverAt))
	}
	return nil
}

// apply changes m, and returns it. The flags' tag and sharding key replace m's, and their keys and properties are added.
func (t *template) apply(m *rocketmq.Message) *rocketmq.Message {
	m.Topic = t.topic
	if t.tag != "" {
		m.Tag = t.tag
	}
	if t.shardingKey != "" {
		m.ShardingKey = t.shardingKey
	}
	m.Keys = append(m.Keys, t.keys...)
	if m.Properties == nil {
		m.Properties = t.properties
	} else {
		maps.Copy(m.Properties, t.properties)
	}
	m.DelayLevel = t.delayLevel
	m.DeliverAt = t.deliverAt
	if t.delay > 0 {
		m.DeliverAt = time.Now().Add(t.delay)
	}
	return m
}

// explain adds the cure to the error of a broker that has no timer.
func (t *template) explain(err error) error {
	usesTimer := t.delay > 0 || !t.deliverAt.IsZero()
	if usesTimer && errors.Is(err, rocketmq.ErrUnsupported) {
		return fmt.Errorf("%w; use --delay-level in place of --delay or --at", err)
	}
	return err
}

// A checker applies the producer's rules to a message, and sends nothing. A batch would go on past an invalid message,
// so each message is checked before it joins one.
type checker struct{ producer *producer.Producer }

// errValid is how the checker's interceptor, which sees only valid messages, holds them back.
var errValid = errors.New("the message is valid")

func newChecker(cfg rocketmq.Config) (checker, error) {
	holdBack := func(context.Context, *producer.SendInfo) (func(producer.Result, error), error) { return nil, errValid }
	cfg.TraceTopic = ""
	p, err := producer.New(cfg, producer.Options{Interceptors: []producer.Interceptor{holdBack}})
	return checker{p}, err
}

func (c checker) check(ctx context.Context, m *rocketmq.Message) error {
	_, err := c.producer.Send(context.WithoutCancel(ctx), m)
	if errors.Is(err, errValid) {
		return nil
	}
	return err
}
