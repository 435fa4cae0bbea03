package interop

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/remoting"
)

// An operator runs the real mqadmin on a mock cluster. All its commands share one JVM, because starting a JVM takes
// far longer than a command.
type operator struct {
	*harness.Harness
	java *Java
}

// run returns what mqadmin prints for a command line whose arguments hold no spaces.
func (o operator) run(command string) (out string) {
	o.T.Helper()
	// mqadmin allows a request 3 to 5 s, its own warming up included, which a busy machine can use up.
	o.Await(command+" to beat its own timeout", func() bool {
		var err error
		out, err = Call[string](testenv.Context(o.T), o.java, "MQAdmin", struct{ Args []string }{strings.Fields(command)})
		require.NoError(o.T, err)
		return !strings.Contains(out, "RemotingTimeoutException") && !strings.Contains(out, "RemotingConnectException")
	})
	return out
}

// shows runs a command, which must succeed and print each pattern.
func (o operator) shows(command string, patterns ...string) (out string) {
	o.T.Helper()
	out = o.run(command)
	assert.NotContains(o.T, out, "Exception", command)
	for _, pattern := range patterns {
		assert.Regexp(o.T, pattern, out, command)
	}
	return out
}

// sendsTo returns the brokers to which a new producer sends the topic's messages.
func (o operator) sendsTo() []string {
	o.T.Helper()
	p := o.Producer(producer.Options{})
	defer o.Close(p)
	var brokers []string
	for range 8 {
		brokers = append(brokers, harness.SendOne(o.T, p, harness.Text(o.Topic, "m")).Queue.Broker)
	}
	slices.Sort(brokers)
	return slices.Compact(brokers)
}

func (o operator) commit(q rocketmq.Queue, offset int64) {
	o.T.Helper()
	o.Ask(q, protocol.NewCommand(protocol.ReqUpdateOffset, &protocol.UpdateOffsetRequest{
		QueueRequest: protocol.QueueRequest{Topic: q.Topic, QueueID: int32(q.ID)}, Group: o.Group, Offset: offset,
	}, nil))
}

func TestMQAdminOperatesTheMock(t *testing.T) {
	ForEachLine(t, func(t *testing.T, line Line) {
		opts := mockenv.Options(mockVersion(line))
		opts.Replicas = true
		h := harness.OnMock(t, opts)
		require.NoError(t, checkLoopback(h.NameServers))
		java, err := StartJava(testenv.Context(t), JavaOptions{Line: line, JVMFlags: []string{"-Drocketmq.namesrv.addr=" + strings.Join(h.NameServers, ";")}})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, java.Close()) })

		// In this order: the first expects a cluster that has stored nothing, and the last changes a setting for good.
		for _, step := range []struct {
			name string
			body func(operator)
		}{
			{"figures", readsFigures},
			{"deleteSubGroup", deletesAGroup},
			{"write permission", wipesAndAddsTheWritePermission},
			{"broker permission", setsABrokersPermission},
			{"order configuration", configuresAnOrderedTopic},
		} {
			t.Run(step.name, func(t *testing.T) {
				o := operator{h.For(t), java}
				o.UseNewTopic(1)
				step.body(o)
			})
		}
	})
}

func readsFigures(o operator) {
	topic, group := o.Topic, o.Group
	year, month, day := o.Mock.Now().Date()
	o.Mock.Advance(time.Date(year, month, day+1, 0, 0, 0, 0, time.Local).Sub(o.Mock.Now())) // so that no midnight splits the totals
	queue := rocketmq.Queue{Topic: topic, Broker: "broker-b"}
	for range 3 {
		harness.SendOne(o.T, o.Feeder, &rocketmq.Message{Topic: topic, Target: queue, Keys: []string{"order-7"}, Body: []byte("m")})
	}
	push := o.Push(consumer.PushOptions{}, nil)
	require.NoError(o.T, o.Mock.WaitConsumed(o.Ctx, group, topic))
	brokerB := o.Mock.Broker(1).Addr()

	o.shows("topicList", `(?m)^`+topic+`$`)
	o.shows("topicList -c", `DefaultCluster +`+topic+` +`+group)
	o.shows("topicStatus -t "+topic, `broker-b +0 +0 +3 +\d{4}-`)
	o.shows("consumerProgress -g "+group, topic+` +broker-b +0 +3 +3 +0 `)
	o.shows("queryMsgByKey -k order-7 -t "+topic, o.Mock.Messages(topic)[2].ID+` +0 +2`)

	beat := protocol.Heartbeat{ClientID: "host@7", Producers: []protocol.ProducerData{{Group: "senders"}}}
	o.Ask(queue, protocol.NewCommand(protocol.ReqHeartbeat, nil, protocol.Marshal(beat)))
	o.shows("producer -b "+brokerB, `producer group \(senders\) instance : clientId=host@7,remoteIP=/127\.0\.0\.1:\d+, language=GO`)

	o.Close(push)
	o.commit(rocketmq.Queue{Topic: topic, Broker: "broker-a"}, 0) // statsAll asks any one broker for the topic's groups
	// Rates depend on the time, so they come from traffic that is stored and pulled just before each command.
	traffic := func() {
		o.Mock.Advance(time.Minute)
		for range 6 {
			harness.SendOne(o.T, o.Feeder, &rocketmq.Message{Topic: topic, Target: queue, Body: []byte("m")})
		}
		pull := protocol.PullRequest{Group: group, MaxMessages: 3, SysFlag: protocol.PullSubscription}
		pull.Topic = topic
		o.Ask(queue, protocol.NewCommand(protocol.ReqPull, &pull, nil))
	}
	traffic()
	// The columns are the lag, the rates in and out over a minute, and the day's totals in and out.
	o.shows("statsAll -t "+topic, topic+` +`+group+` +6 +0\.10 +0\.05 +9 +6\s`)
	o.shows("brokerConsumeStats -b "+brokerB, topic+` +`+group+` +broker-b +0 +9 +3 +6 +\d{4}-`, `Diff Total: 6\s`)

	o.shows("clusterList -m", `broker-b +0 +0 +9 +6\s`) // in and out yesterday, and then today

	var clusterList string
	rates := `broker-b +0 +` + regexp.QuoteMeta(brokerB) + ` +V\d_\d_\d +0\.60\(0,0ms\) +0\.30\(0,0ms`
	o.Await("clusterList to print the rates within their 10 s", func() bool {
		began := time.Now()
		traffic()
		clusterList = o.shows("clusterList")
		return time.Since(began) < 10*time.Second
	})
	assert.Regexp(o.T, rates, clusterList)
	assert.NotContains(o.T, clusterList, "null")
	if o.V5 {
		assert.Regexp(o.T, `broker-b +0 .* true`, clusterList)
		assert.Regexp(o.T, `broker-b +1 .* false`, clusterList)
	}
}

func deletesAGroup(o operator) {
	queue := o.Queues[0]
	harness.SendOne(o.T, o.Feeder, &rocketmq.Message{Topic: o.Topic, Target: queue, Body: []byte("m")})
	const toDeadLetters = -1
	o.Ask(queue, protocol.NewCommand(protocol.ReqSendBack, &protocol.SendBackRequest{
		Group: o.Group, LogOffset: o.Mock.Messages(o.Topic)[0].LogOffset, OriginTopic: o.Topic, DelayLevel: toDeadLetters,
	}, nil))
	o.commit(queue, 1)
	o.shows("topicList", "%RETRY%"+o.Group, "%DLQ%"+o.Group)
	require.Len(o.T, o.Mock.DeadLetters(o.Group), 1)

	o.shows("deleteSubGroup -c DefaultCluster -r true -g "+o.Group, `delete subscription group .* success`)
	o.Mock.Advance(time.Minute) // a registration must not bring the routes back
	assert.NotContains(o.T, o.shows("topicList", o.Topic), o.Group)
	assert.NotContains(o.T, string(o.Ask(queue, &remoting.Command{Code: protocol.ReqAllGroupConfig}).Body), o.Group)
	assert.Empty(o.T, o.Mock.DeadLetters(o.Group))
	assert.Empty(o.T, o.Mock.Committed(o.Group, o.Topic))
}

func wipesAndAddsTheWritePermission(o operator) {
	o.shows("wipeWritePerm -b broker-a", `wipe write perm of broker\[broker-a\] .* OK, [1-9]`)
	assert.Equal(o.T, []string{"broker-b"}, o.sendsTo())
	o.shows("addWritePerm -b broker-a", `add write perm of broker\[broker-a\] .* OK, [1-9]`)
	assert.Equal(o.T, []string{"broker-a", "broker-b"}, o.sendsTo())
}

func setsABrokersPermission(o operator) {
	brokerB := " -b " + o.Mock.Broker(1).Addr()
	o.shows("updateBrokerConfig -k brokerPermission -v 4"+brokerB, "update broker config success")
	o.shows("getBrokerConfig"+brokerB, `brokerPermission += +4`)
	assert.Equal(o.T, []string{"broker-a"}, o.sendsTo())
	o.shows("updateBrokerConfig -k brokerPermission -v 6 -c DefaultCluster", "update broker config success")
	assert.Equal(o.T, []string{"broker-a", "broker-b"}, o.sendsTo())

	assert.Contains(o.T, o.run("updateBrokerConfig -k flushDiskType -v SYNC_FLUSH"+brokerB), "the mock cannot change flushDiskType")
}

func configuresAnOrderedTopic(o operator) {
	update := fmt.Sprintf("updateOrderConf -t %s -m ", o.Topic)
	o.shows(update+"put -v broker-b:1", "update orderConf success")
	o.shows(update+"get", `orderConf=\[broker-b:1\]`)
	o.shows("getNamesrvConfig", `orderMessageEnable += +false`)
	assert.Equal(o.T, []string{"broker-a", "broker-b"}, o.sendsTo())

	o.shows("updateNamesrvConfig -k orderMessageEnable -v true", "update name server config success")
	o.shows("getNamesrvConfig", `orderMessageEnable += +true`)
	assert.Equal(o.T, []string{"broker-b"}, o.sendsTo())

	o.shows(update+"delete", "delete orderConf success")
	assert.Contains(o.T, o.run(update+"get"), "No config item")
	assert.Equal(o.T, []string{"broker-a", "broker-b"}, o.sendsTo())
}
