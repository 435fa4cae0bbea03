package mockbroker_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

func TestBadOptionsAreRefusedByName(t *testing.T) {
	t.Parallel()
	for field, opts := range map[string]mockbroker.Options{
		"Brokers": {Brokers: -1}, "Version": {Version: 4}, "Addr": {Addr: "127.0.0.1"}, "BrokerPort": {BrokerPort: 1 << 16},
		"DelayLevels": {DelayLevels: []time.Duration{-1}}, "Retention": {Retention: -1}, "Accounts[0]": {Accounts: []mockbroker.Account{{}}},
	} {
		_, err := mockbroker.Start(opts)
		assert.ErrorIs(t, err, rocketmq.ErrInvalid)
		assert.ErrorContains(t, err, field)
	}
}

func TestBadTopicsAreRefused(t *testing.T) {
	t.Parallel()
	c := mockbroker.Run(t, mockbroker.Options{})
	for _, name := range []string{"", "../up", strings.Repeat("t", 128), protocol.ScheduleTopic} {
		assert.ErrorIs(t, c.CreateTopic(name, 1), rocketmq.ErrInvalid, name)
	}
	assert.ErrorIs(t, c.CreateTopic(topic, 0), rocketmq.ErrInvalid)
	assert.ErrorIs(t, c.CreateTopic(topic, 1<<16+1), rocketmq.ErrInvalid)
}

func TestAFailedStartFreesTheStore(t *testing.T) {
	t.Parallel()
	dir, taken := t.TempDir(), mockbroker.Run(t, mockbroker.Options{}).NameServer(0).Addr()
	_, err := mockbroker.Start(mockbroker.Options{Dir: dir, Addr: taken})
	assert.ErrorContains(t, err, taken)
	mockbroker.Run(t, mockbroker.Options{Dir: dir})
}

func TestAClosedClusterStaysClosed(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	require.NoError(t, c.Close())
	<-w.Done()
	assert.ErrorIs(t, c.Broker(0).Start(), rocketmq.ErrClosed)
	assert.ErrorIs(t, c.CreateTopic("late", 1), rocketmq.ErrClosed)
}

func TestARestartedBrokerKeepsItsDataAndForgetsItsClients(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{Brokers: 2})
	ns, addr := connect(t, c.NameServer(0)), c.Broker(0).Addr()
	for _, req := range []*remoting.Command{heartbeat("c"), lock("c"), send(topic, "now"), send(topic, "later", protocol.PropDelayLevel, "18"), commit(topic, 1)} {
		w.ok(req)
	}

	c.Broker(0).Stop()
	<-w.Done()
	assert.NotContains(t, ns.routed(), "broker-a")
	c.Advance(longestLevel)
	assert.Len(t, c.Scheduled(topic), 1, "a stopped broker delivers nothing")

	require.NoError(t, c.Broker(0).Start())
	assert.Equal(t, addr, ns.routed()["broker-a"][0])
	connect(t, c.Broker(0)).ok(pull(topic, 1, true))
	assert.Equal(t, []string{"now", "later"}, bodies(c.Messages(topic)))
	assert.Equal(t, map[rocketmq.Queue]int64{firstQueue(): 1}, c.Committed(group, topic))
	assert.Empty(t, c.Members(group))
	assert.Empty(t, c.Locks(group))
}

func TestARestartedNameServerHasWhatItMissed(t *testing.T) {
	t.Parallel()
	c := mockbroker.Run(t, mockbroker.Options{Brokers: 2, NameServers: 2})
	c.NameServer(1).Stop()
	require.NoError(t, c.CreateTopic(topic, 1))
	c.Broker(1).Stop()
	require.NoError(t, c.NameServer(1).Start())
	require.Len(t, c.Config().NameServers, 2)
	for i, addr := range c.Config().NameServers {
		assert.Equal(t, c.NameServer(i).Addr(), addr)
		assert.Equal(t, map[string]protocol.BrokerAddrs{"broker-a": {0: c.Broker(0).Addr()}}, connect(t, c.NameServer(i)).routed())
	}
}

func TestAReplicaServesTheBacklogWithoutItsMaster(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{Replicas: true})
	for _, req := range []*remoting.Command{heartbeat("c"), send(topic, "a"), send(topic, "b"), commit(topic, 1)} {
		w.ok(req)
	}
	c.Broker(0).Stop()

	assert.Equal(t, protocol.BrokerAddrs{1: c.Replica(0).Addr()}, connect(t, c.NameServer(0)).routed()["broker-a"])
	replica := connect(t, c.Replica(0))
	assert.Equal(t, "1", replica.ok(queryOffset()).Fields.Get("offset"))
	assert.Equal(t, "2", replica.ok(pull(topic, 1, false)).Fields.Get("nextBeginOffset"))
}

func TestRoutesGiveTheAdvertisedAddress(t *testing.T) {
	t.Parallel()
	c, _ := start(t, mockbroker.Options{Advertise: func(addr string) string { return "relay-to-" + addr }})
	assert.Equal(t, "relay-to-"+c.Broker(0).Addr(), connect(t, c.NameServer(0)).routed()["broker-a"][0])
}

func TestIPv6IsRoutedAsJavaWritesIt(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{Addr: "[::1]:0"})
	assert.Regexp(t, `^0:0:0:0:0:0:0:1:\d+$`, connect(t, c.NameServer(0)).routed()["broker-a"][0])
	id := w.ok(send(topic, "x")).Fields.Get("msgId")
	m := c.Messages(topic)[0]
	assert.Equal(t, id, m.OffsetID())
	assert.Equal(t, c.Broker(0).Addr(), m.StoreHost.String())
}

func TestOptionsTurnThingsOff(t *testing.T) {
	eachVersion(t, func(t *testing.T, v mockbroker.Version) {
		c, w := start(t, mockbroker.Options{Version: v, DisableTopicCreation: true, DisableGroupCreation: true, DisableSQL: true, MaxMessageBytes: 4})
		assert.EqualValues(t, protocol.TopicNotExist, w.call(send("new", "x")).Code)
		assert.EqualValues(t, protocol.TopicNotExist, connect(t, c.NameServer(0)).call(routeOf(protocol.TemplateTopic)).Code)
		assert.EqualValues(t, protocol.GroupNotExist, w.call(pull(topic, 0, false)).Code)
		w.ok(heartbeat("c"))
		assert.Equal(t, v == mockbroker.V4, len(c.Members(group)) == 1, "4.9 registers a member of a group that cannot exist")
		w.ok(send(topic, "four"))
		assert.EqualValues(t, protocol.MessageIllegal, w.call(send(topic, "five!")).Code)
		check := protocol.CheckClientConfig{Subscription: protocol.Subscription{Type: protocol.ExpressionSQL, Expression: "a = 1"}}
		assert.Contains(t, w.call(protocol.NewCommand(protocol.ReqCheckClientConfig, nil, protocol.Marshal(check))).Remark, "does not support")
	})
}

func TestWaitConsumedWaitsForTheTopicAndItsVisibleRetries(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{DelayLevels: []time.Duration{time.Hour}})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	w.ok(send(topic, "x"))
	w.ok(sendBack(c.Messages(topic)[0]))
	err := c.WaitConsumed(ended, group, topic)
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorContains(t, err, "at 0 of 1 on queue 0 of orders on broker-a")

	w.ok(commit(topic, 1))
	assert.NoError(t, c.WaitConsumed(ended, group, topic))
	c.Advance(time.Hour)
	assert.ErrorContains(t, c.WaitConsumed(ended, group, topic), protocol.RetryTopic(group))
	require.NoError(t, w.Oneway(t.Context(), commit(protocol.RetryTopic(group), 1)))
	assert.NoError(t, c.WaitConsumed(testenv.Context(t), group, topic))
	assert.ErrorIs(t, c.WaitConsumed(ended, group, "misspelt"), rocketmq.ErrTopicNotFound)
}

// fillStore leaves one of everything that a store can hold.
func fillStore(t *testing.T, dir string) {
	c, w := start(t, mockbroker.Options{Dir: dir})
	w.ok(protocol.NewCommand(protocol.ReqCreateGroup, nil, []byte(`{"groupName":"billing","retryMaxTimes":0}`)))
	w.ok(send("deleted", "gone"))
	w.ok(protocol.NewCommand(protocol.ReqDeleteTopic, &protocol.TopicRequest{Topic: "deleted"}, nil))
	w.ok(send(topic, "plain", protocol.PropKeys, "order-7"))
	w.ok(send(topic, "level", protocol.PropDelayLevel, "16"))
	w.ok(send(topic, "timer", deliverAt(time.Hour)...))
	c.Advance(longestLevel)
	w.ok(send(topic, "waiting level", protocol.PropDelayLevel, "18"))
	w.ok(send(topic, "waiting timer", deliverAt(time.Hour)...))
	w.ok(half("rolled back"))
	end := protocol.EndTransactionRequest{Group: group, Decision: protocol.FlagTxRollback}
	end.LogOffset = c.Undecided(topic)[0].LogOffset
	w.ok(protocol.NewCommand(protocol.ReqEndTransaction, &end, nil))
	w.ok(half("undecided"))
	w.ok(sendBack(c.Messages(topic)[0]))
	w.ok(commit(topic, 2))
	require.NoError(t, c.Close())
}

// checkStore expects what fillStore left, however long ago.
func checkStore(t *testing.T, dir string) {
	const century = 100 * 365 * 24 * time.Hour
	c := mockbroker.Run(t, mockbroker.Options{Dir: dir, Retention: century, CheckAfter: century})
	w := connect(t, c.Broker(0))
	assert.False(t, c.Now().Before(c.Undecided(topic)[0].StoredAt), "the clock ran backwards")
	c.Advance(longestLevel)

	assert.ElementsMatch(t, []string{"plain", "level", "timer", "waiting level", "waiting timer"}, bodies(c.Messages(topic)))
	assert.Equal(t, []string{"undecided"}, bodies(c.Undecided(topic)))
	assert.Equal(t, []string{"plain"}, bodies(c.DeadLetters(group)))
	assert.Equal(t, map[rocketmq.Queue]int64{firstQueue(): 2}, c.Committed(group, topic))
	assert.Empty(t, c.Messages("deleted"))
	assert.Contains(t, connect(t, c.NameServer(0)).routed(), "broker-a")
	assert.Contains(t, string(w.ok(&remoting.Command{Code: protocol.ReqAllGroupConfig}).Body), `"retryMaxTimes":0`)
	w.ok(protocol.NewCommand(protocol.ReqQueryMessage, &protocol.QueryMessageRequest{Topic: topic, Key: "order-7", Max: 1, To: 1 << 62}, nil))
}

func TestAFolderCarriesEverythingToTheNextCluster(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	fillStore(t, dir)
	checkStore(t, dir)
}

// The files were written by fillStore with format 1. They are never rewritten: a new format gets a folder of its own.
func TestAStoreOfFormat1Opens(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", "format-1"))))
	checkStore(t, dir)
}
