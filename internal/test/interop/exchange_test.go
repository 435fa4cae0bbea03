package interop

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"

	apache "github.com/apache/rocketmq-client-go/v2"
	apacheconsumer "github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	apacheproducer "github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

func TestTenThousandMessagesCrossBetweenClients(t *testing.T) {
	t.Parallel()
	rlog.SetLogLevel("fatal")
	type (
		sender   func(*testing.T, *harness.Harness, []rocketmq.Message) (ids []string)
		receiver func(t *testing.T, h *harness.Harness, topic string, into *mailbox)
	)
	onMockAndReal(t, func(t *testing.T, h *harness.Harness) {
		for name, way := range map[string]struct {
			send    sender
			receive receiver
		}{
			"to Java":          {sendWithLibrary, receiveWithJava},
			"to official Go":   {sendWithLibrary, receiveWithOfficial},
			"from Java":        {sendWithJava, receiveWithLibrary},
			"from official Go": {sendWithOfficial, receiveWithLibrary},
		} {
			t.Run(name, func(t *testing.T) {
				h := h.For(t)
				topic := h.NewTopic(2)
				msgs := mixedMail(topic)
				ids := way.send(t, h, msgs)
				box := &mailbox{letters: map[string]letter{}}
				way.receive(t, h, topic, box)
				testenv.Await(t, "every message", func() bool { return box.size() >= len(msgs) })
				box.mu.Lock()
				defer box.mu.Unlock()
				require.Equal(t, len(msgs), len(box.letters))
				for i, m := range msgs {
					require.Equal(t, letter{m.Topic, m.Tag, m.Keys, m.Properties, hashOf(m.Body)}, box.letters[ids[i]], "message %d", i)
				}
			})
		}
	})
}

const mailCount = 10_000

// mixedMail has Chinese text in every part, and one body in a hundred is large enough to be compressed.
func mixedMail(topic string) []rocketmq.Message {
	msgs := make([]rocketmq.Message, mailCount)
	for i := range msgs {
		body := fmt.Sprintf("订单 %d 已发货 🚀\x00\xff", i)
		if i%100 == 0 {
			body = strings.Repeat(body, 200+i/4)
		}
		msgs[i] = rocketmq.Message{
			Topic: topic, Tag: []string{"created", "已付款"}[i%2], Keys: []string{fmt.Sprint("key-", i), "客户"}, Body: []byte(body),
			Properties: map[string]string{"n": fmt.Sprint(i), "城市": `杭州 "西湖" \`},
		}
	}
	return msgs
}

// A letter is what must arrive as it was sent.
type letter struct {
	Topic, Tag string
	Keys       []string
	Properties map[string]string
	BodySHA256 string
}

func hashOf(body []byte) string { return fmt.Sprintf("%x", sha256.Sum256(body)) }

// A mailbox holds letters by message id.
type mailbox struct {
	mu      sync.Mutex
	letters map[string]letter
}

func (b *mailbox) put(id string, l letter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.letters[id] = l
}

func (b *mailbox) size() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.letters)
}

// usersOwn drops what brokers and clients add.
func usersOwn(properties map[string]string) map[string]string {
	maps.DeleteFunc(properties, func(name, _ string) bool { return protocol.IsReserved(name) })
	return properties
}

func sendSideBySide(t *testing.T, msgs []rocketmq.Message, send func(*rocketmq.Message) (string, error)) []string {
	ids := make([]string, len(msgs))
	var g errgroup.Group
	g.SetLimit(32)
	for i := range msgs {
		g.Go(func() (err error) {
			ids[i], err = send(&msgs[i])
			return err
		})
	}
	require.NoError(t, g.Wait())
	return ids
}

func sendWithLibrary(t *testing.T, h *harness.Harness, msgs []rocketmq.Message) []string {
	p := h.Producer(producer.Options{})
	defer h.Close(p)
	return sendSideBySide(t, msgs, func(m *rocketmq.Message) (string, error) {
		r, err := p.Send(t.Context(), m)
		return r.ID, err
	})
}

func sendWithJava(t *testing.T, h *harness.Harness, msgs []rocketmq.Message) (ids []string) {
	var all []JavaMessage
	for _, m := range msgs {
		all = append(all, JavaMessage{Topic: m.Topic, Tag: m.Tag, Keys: m.Keys, Body: m.Body, Properties: m.Properties})
	}
	for _, r := range sendFromJava(t, h, Async, all) {
		ids = append(ids, r.ID)
	}
	return ids
}

func sendWithOfficial(t *testing.T, h *harness.Harness, msgs []rocketmq.Message) []string {
	name := testenv.Name("official")
	p, err := apache.NewProducer(apacheproducer.WithNameServer(h.NameServers), apacheproducer.WithGroupName(name),
		apacheproducer.WithInstanceName(name), apacheproducer.WithSendMsgTimeout(testenv.Patience))
	require.NoError(t, err)
	require.NoError(t, p.Start())
	defer func() { assert.NoError(t, p.Shutdown()) }()
	return sendSideBySide(t, msgs, func(m *rocketmq.Message) (string, error) {
		out := primitive.NewMessage(m.Topic, m.Body).WithTag(m.Tag).WithKeys(m.Keys)
		for name, value := range m.Properties {
			out.WithProperty(name, value)
		}
		r, err := p.SendSync(t.Context(), out)
		if err != nil {
			return "", err
		}
		return r.MsgID, nil
	})
}

func receiveWithLibrary(t *testing.T, h *harness.Harness, topic string, into *mailbox) {
	h.PushTo(consumer.PushOptions{}, consumer.Subscription{Topic: topic, Handler: func(_ context.Context, m *rocketmq.Received) error {
		into.put(m.ID, letter{m.Topic, m.Tag, m.Keys, m.Properties, hashOf(m.Body)})
		return nil
	}})
}

func receiveWithJava(t *testing.T, h *harness.Harness, topic string, into *mailbox) {
	opts := JavaPushOptions{JavaConsumerOptions: JavaSubscribe("", topic)}
	opts.OmitBodies = true
	c, read := StartJavaPush(h, opts), 0
	testenv.Await(t, "Java to get every message", func() bool {
		for _, d := range c.Deliveries()[read:] {
			into.put(d.ID, letter{d.Topic, d.Tag, d.Keys, usersOwn(maps.Clone(d.Properties)), d.BodySHA256})
			read++
		}
		return into.size() >= mailCount
	})
}

func receiveWithOfficial(t *testing.T, h *harness.Harness, topic string, into *mailbox) {
	name := testenv.Name("official")
	c, err := apache.NewPushConsumer(apacheconsumer.WithNameServer(h.NameServers), apacheconsumer.WithGroupName(name),
		apacheconsumer.WithInstance(name), apacheconsumer.WithConsumeFromWhere(apacheconsumer.ConsumeFromFirstOffset))
	require.NoError(t, err)
	require.NoError(t, c.Subscribe(topic, apacheconsumer.MessageSelector{},
		func(_ context.Context, msgs ...*primitive.MessageExt) (apacheconsumer.ConsumeResult, error) {
			for _, m := range msgs {
				into.put(m.MsgId, letter{m.Topic, m.GetTags(), strings.Fields(m.GetKeys()), usersOwn(m.GetProperties()), hashOf(m.Body)})
			}
			return apacheconsumer.ConsumeSuccess, nil
		}))
	require.NoError(t, c.Start())
	t.Cleanup(func() { assert.NoError(t, c.Shutdown()) })
}
