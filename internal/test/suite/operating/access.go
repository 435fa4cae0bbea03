package operating

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

// The accounts of a secured cluster. Root is an administrator. App may publish to, subscribe to and inspect any topic
// in any group, and signs a token too. Narrow may only publish to NarrowTopic and subscribe to it in NarrowGroup.
var (
	Root   = rocketmq.Credentials{AccessKey: "root-user", SecretKey: "hidden-root"}
	App    = rocketmq.Credentials{AccessKey: "app-user", SecretKey: "hidden-app", SecurityToken: "hidden-token"}
	Narrow = rocketmq.Credentials{AccessKey: "narrow-user", SecretKey: "hidden-narrow"}
)

// What Narrow has rights to.
const (
	NarrowTopic = "narrow-topic"
	NarrowGroup = "narrow-group"
)

// Secured returns h set up for a cluster that has the three accounts and demands id.
// The application is App, and the operator is Root.
func Secured(h *harness.Harness, id Identity) *harness.Harness {
	asRoot := h.With(func(cfg *rocketmq.Config) { cfg.Credentials, cfg.TLS = Root, id.TLS })
	return withKeys(asRoot, App)
}

// withKeys returns a copy of h whose application has other credentials. The operator keeps its own.
func withKeys(h *harness.Harness, keys rocketmq.CredentialsProvider) *harness.Harness {
	changed := *h
	changed.Config.Credentials = keys
	return &changed
}

// Security tests a harness made by Secured.
func Security(t *testing.T, h *harness.Harness) {
	h.Run(t, map[string]harness.Body{
		"EveryMode":                             EveryMode,
		"RequestReply":                          RequestReply,
		"Redrive":                               aDeadLetterIsRedrivenToItsGroupOnly,
		"AClientInNoGroupIsNotRefused":          aClientInNoGroupIsNotRefused,
		"TLSFailuresAreNamed":                   TLSFailures,
		"BadKeysAreDeniedWithoutShowingSecrets": badKeysAreDeniedWithoutShowingSecrets,
		"NoModeWritesWithoutTheRight":           noModeWritesWithoutTheRight,
		"EachSendHasTheKeysOfItsContext":        eachSendHasTheKeysOfItsContext,
		"ARecallHasTheKeysOfItsContext":         aRecallHasTheKeysOfItsContext,
		"CredentialsRotateWhileClientsRun":      credentialsRotateWhileClientsRun,
		"TracesAreSigned":                       Trace,
		"ARefusedTraceTopicSparesTheTraffic":    aRefusedTraceTopicSparesTheTraffic,
		"LookingNeedsRights":                    lookingNeedsRights,
		"AStuckMessageIsShownAndSkipped":        aStuckMessageIsShownAndSkipped,
	})
}

func requireDenied(t *testing.T, err error, reason string) {
	t.Helper()
	require.ErrorIs(t, err, rocketmq.ErrDenied)
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	require.Regexp(t, reason, err.Error())
	require.NotContains(t, fmt.Sprintf("%v %+v %#v", err, err, err), "hidden")
}

func badKeysAreDeniedWithoutShowingSecrets(t *testing.T, h *harness.Harness) {
	ctx, topic := testenv.Context(t), CreateTopic(h, "")
	for reason, keys := range map[string]rocketmq.CredentialsProvider{
		"(?i)check signature failed":    rocketmq.Credentials{AccessKey: App.AccessKey, SecretKey: "hidden-wrong", SecurityToken: "hidden-token"},
		"stranger":                      rocketmq.Credentials{AccessKey: "stranger", SecretKey: "hidden-wrong"},
		"No accessKey|username cannot ": nil,
	} {
		logs, h := new(harness.Lines), withKeys(h, keys)
		h.Config.Logger = slog.New(slog.NewJSONHandler(logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
		p, err := producer.New(h.Config, producer.Options{}) // with no OnError, its faults go to the logger
		require.NoError(t, err)
		h.CloseWithTest(p)
		requireDenied(t, p.Ping(ctx), reason)
		_, err = p.Send(ctx, harness.Text(topic, "x"))
		requireDenied(t, err, reason)
		require.Zero(t, p.Stats().Retries)
		requireDenied(t, join(h, testenv.Name("group"), topic), reason)

		require.NoError(t, p.Close(ctx))
		require.NotEmpty(t, logs.All())
		require.NotContains(t, strings.Join(logs.All(), ""), "hidden")
		require.NotContains(t, fmt.Sprintf("%v %+v %#v", h.Config, h.Config, h.Config), "hidden")
	}
	require.Empty(t, h.Stored(topic, 0))
}

func aClientInNoGroupIsNotRefused(t *testing.T, h *harness.Harness) {
	ctx := testenv.Context(t)
	c, err := cluster.New(withKeys(h, Narrow).Config, cluster.Options{OnError: func(err error) { t.Error(err) }})
	require.NoError(t, err)
	defer c.Close(ctx)
	require.NoError(t, c.Ping(ctx))
	require.NoError(t, c.HeartbeatTo(ctx, h.Brokers[0].Addr))
}

// join starts a consumer and closes it again.
func join(h *harness.Harness, group, topic string) error {
	t := h.T
	ctx := testenv.Context(t)
	c, err := consumer.NewPush(h.Config, consumer.PushOptions{Group: group})
	require.NoError(t, err)
	defer c.Close(ctx)
	require.NoError(t, c.Subscribe(ctx, consumer.Subscription{Topic: topic, Handler: harness.FailFirst(1)}))
	return c.Start(ctx)
}

const lacksRight = "(?i)permission"

func noModeWritesWithoutTheRight(t *testing.T, h *harness.Harness) {
	ctx, topic, narrow := testenv.Context(t), CreateTopic(h, ""), withKeys(h, Narrow)
	p, _ := Transactional(narrow, testenv.Name("group"), topic)
	q := lastBrokersQueue(h, topic, 0)
	msg := &rocketmq.Message{Topic: topic, Target: q, Body: []byte("x")}
	denied := func(_ producer.Result, err error) { t.Helper(); requireDenied(t, err, lacksRight) }

	require.NoError(t, p.SendOneway(ctx, msg))
	denied(p.Send(ctx, msg))
	denied(p.Send(ctx, &rocketmq.Message{Topic: topic, Body: msg.Body, ShardingKey: "k"}))
	denied(p.Send(ctx, &rocketmq.Message{Topic: topic, Body: msg.Body, DelayLevel: 1}))
	denied(p.SendTransaction(ctx, msg, func(context.Context, producer.Result) (producer.TxState, error) {
		t.Error("the local transaction ran")
		return producer.TxCommit, nil
	}))
	_, err := p.Request(ctx, msg)
	requireDenied(t, err, lacksRight)
	_, err = p.SendBatch(ctx, []*rocketmq.Message{msg, msg, msg})
	requireDenied(t, err, lacksRight)

	const burst = 200
	h.Await("sends to share a request", func() bool {
		var outcomes harness.Log[error]
		before := p.Stats().Requests
		for range burst {
			require.NoError(t, p.SendAsync(ctx, msg, func(_ producer.Result, err error) { outcomes.Add(err) }))
		}
		require.NoError(t, p.Flush(ctx))
		require.Len(t, outcomes.All(), burst)
		for _, err := range outcomes.All() {
			requireDenied(t, err, lacksRight)
		}
		return p.Stats().Requests-before < burst
	})

	requireDenied(t, join(narrow, NarrowGroup, topic), lacksRight)
	narrow.Operator = narrow.Config
	requireDenied(t, narrow.Admin().CreateTopic(ctx, testenv.Name("topic"), admin.TopicOptions{}), lacksRight)

	Fill(h, q, 0, 1) // once this shows, so would anything before it
	require.Equal(t, []string{"0"}, harness.Bodies(h.Stored(topic, 1)))
}

// keysByContext gives Narrow's keys for a context that has the value asNarrow, and App's for any other.
type (
	keysByContext struct{}
	asNarrow      struct{}
)

func (keysByContext) Retrieve(ctx context.Context) (rocketmq.Credentials, error) {
	if ctx.Value(asNarrow{}) != nil {
		return Narrow, nil
	}
	return App, nil
}

func eachSendHasTheKeysOfItsContext(t *testing.T, h *harness.Harness) {
	topic, p := CreateTopic(h, ""), withKeys(h, keysByContext{}).Producer(producer.Options{})
	senders := []struct {
		ctx  context.Context
		body string
	}{{h.Ctx, "allowed"}, {context.WithValue(h.Ctx, asNarrow{}, true), "denied"}}
	errs := make([]error, 200)
	for i := range errs {
		sender := senders[i%2]
		require.NoError(t, p.SendAsync(sender.ctx, harness.Text(topic, sender.body), func(_ producer.Result, err error) { errs[i] = err }))
	}
	require.NoError(t, p.Flush(h.Ctx))
	for i := 0; i < len(errs); i += 2 {
		require.NoError(t, errs[i])
		requireDenied(t, errs[i+1], lacksRight)
	}
	require.NotContains(t, harness.Bodies(h.Stored(topic, len(errs)/2)), "denied")
}

// A vault hands out whichever keys it was last given, or fails if none.
type vault struct {
	keys atomic.Pointer[rocketmq.Credentials]
}

var errSealed = errors.New("the vault is sealed")

func (v *vault) Retrieve(context.Context) (rocketmq.Credentials, error) {
	if keys := v.keys.Load(); keys != nil {
		return *keys, nil
	}
	return rocketmq.Credentials{}, errSealed
}

func credentialsRotateWhileClientsRun(t *testing.T, h *harness.Harness) {
	h.Faults.Allow("route", "heartbeat")
	ctx, topic, v := testenv.Context(t), CreateTopic(h, ""), new(vault)
	var faults harness.Log[error]
	v.keys.Store(&App)
	p := withKeys(h, v).Producer(producer.Options{})
	in := Consume(withKeys(h, v), consumer.PushOptions{OnError: faults.Add}, nil, topic)
	harness.SendOne(t, p, harness.Text(topic, "first"))
	in.Await(1)

	v.keys.Store(nil)
	_, err := p.Send(ctx, harness.Text(topic, "never"))
	require.ErrorIs(t, err, errSealed)

	v.keys.Store(&rocketmq.Credentials{AccessKey: App.AccessKey, SecretKey: "hidden-expired"})
	_, err = p.Send(ctx, harness.Text(topic, "never"))
	requireDenied(t, err, "signature")
	harness.SendOne(t, h.Producer(producer.Options{}), harness.Text(topic, "meanwhile"))
	h.Await("the consumer to be refused", func() bool {
		return slices.ContainsFunc(faults.All(), func(err error) bool { return errors.Is(err, rocketmq.ErrDenied) })
	})

	v.keys.Store(&Root)
	harness.SendOne(t, p, harness.Text(topic, "last"))
	require.ElementsMatch(t, []string{"first", "meanwhile", "last"}, harness.Bodies(in.Await(3)))
}

// The least rights also leave out the lock group of a hand-over.
func aRefusedTraceTopicSparesTheTraffic(t *testing.T, h *harness.Harness) {
	require.NoError(t, h.Admin().CreateTopic(testenv.Context(t), NarrowTopic, admin.TopicOptions{QueuesPerBroker: 1}))
	h.Config.TraceTopic = CreateTopic(h, "")
	tracingFails(t, withKeys(h, Narrow), NarrowTopic, NarrowGroup, rocketmq.ErrDenied)
	require.Empty(t, h.Stored(h.Config.TraceTopic, 0))
}
