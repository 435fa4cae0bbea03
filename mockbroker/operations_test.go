package mockbroker_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	readOnly  = protocol.PermRead
	readWrite = protocol.PermRead | protocol.PermWrite
)

// restart returns a wire to the restarted server.
func restart(t *testing.T, s *mockbroker.Server) *wire {
	s.Stop()
	require.NoError(t, s.Start())
	return connect(t, s)
}

func updateBroker(properties string) *remoting.Command {
	return &remoting.Command{Code: protocol.ReqUpdateBrokerConfig, Body: []byte(properties)}
}

func updateNameServer(properties string) *remoting.Command {
	return &remoting.Command{Code: protocol.ReqUpdateNameServerConfig, Body: []byte(properties)}
}

func wipeWritePerm() *remoting.Command {
	return protocol.NewCommand(protocol.ReqWipeWritePerm, &protocol.WritePermRequest{Broker: "broker-a"}, nil)
}

func putOrderConf(conf string) *remoting.Command {
	return protocol.NewCommand(protocol.ReqPutKVConfig, &protocol.KVConfigRequest{Namespace: protocol.OrderTopicNamespace, Key: topic, Value: conf}, nil)
}

func deleteTopic(name string) *remoting.Command {
	return protocol.NewCommand(protocol.ReqDeleteTopic, &protocol.TopicRequest{Topic: name}, nil)
}

func (w *wire) brokerSettings() string {
	return string(w.ok(&remoting.Command{Code: protocol.ReqBrokerConfig}).Body)
}

func (w *wire) route() protocol.TopicRoute {
	route, err := protocol.Unmarshal[protocol.TopicRoute](w.ok(routeOf(topic)).Body)
	require.NoError(w.t, err)
	return route
}

func (w *wire) routedPerm() int { return w.route().Queues[0].Perm }

func TestASettingThatCannotTakeEffectIsRefusedAndNothingChanges(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	before := w.brokerSettings()
	for properties, remark := range map[string]string{
		"brokerPermission=4\nmaxMessageSize=10\n":        "cannot change maxMessageSize",
		"brokerPermission=4\nflushDiskType=SYNC_FLUSH\n": "cannot change flushDiskType",
		"brokerPermision=\n":                             "cannot change brokerPermision",
		"brokerPermission=read\n":                        "not a number",
		"brokerPermission\n":                             "not a number",
	} {
		resp := w.call(updateBroker(properties))
		assert.NotZero(t, resp.Code, properties)
		assert.Contains(t, resp.Remark, remark)
	}
	assert.Equal(t, before, w.brokerSettings())

	ns := connect(t, c.NameServer(0))
	ns.ok(putOrderConf("broker-a:1"))
	assert.Contains(t, ns.call(updateNameServer("orderMessageEnable=true\nclusterTest=true\n")).Remark, "cannot change clusterTest")
	assert.Empty(t, ns.route().OrderConf)
}

func TestABrokerTakesBackItsOwnSettings(t *testing.T) {
	t.Parallel()
	_, w := start(t, mockbroker.Options{})
	w.ok(updateBroker(w.brokerSettings()))
}

func TestSettingsMayBeWrittenInAnyFormOfAPropertiesFile(t *testing.T) {
	t.Parallel()
	_, w := start(t, mockbroker.Options{})
	for _, properties := range []string{"# drain\r\n\r\n! it\r\nbrokerPermission=4\r\n", "  brokerPermission = 4 ", "brokerPermission:4", "brokerPermission 4"} {
		w.ok(updateBroker("brokerPermission=6"))
		w.ok(updateBroker(properties))
		assert.Contains(t, w.brokerSettings(), "brokerPermission=4\n", properties)
	}
}

func TestABrokersPermissionOutlivesItsRestart(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	w.ok(updateBroker("brokerPermission=4"))
	assert.Contains(t, restart(t, c.Broker(0)).brokerSettings(), "brokerPermission=4\n")
	assert.Equal(t, readOnly, connect(t, c.NameServer(0)).routedPerm())
}

func TestRoutesHaveThePermissionOfWhicheverBrokerIsTheMaster(t *testing.T) {
	eachVersion(t, func(t *testing.T, v mockbroker.Version) {
		c, _ := start(t, mockbroker.Options{Version: v, Replicas: true})
		ns := connect(t, c.NameServer(0))
		connect(t, c.Replica(0)).ok(updateBroker("brokerPermission=4"))
		assert.Equal(t, readWrite, ns.routedPerm())
		require.NoError(t, c.Failover(0))
		assert.Equal(t, readOnly, ns.routedPerm())
		require.NoError(t, c.Failover(0))
		assert.Equal(t, readWrite, ns.routedPerm())
	})
}

func TestAWipedPermissionLastsUntilTheMasterRegistersSomethingNew(t *testing.T) {
	for name, event := range map[string]func(*testing.T, *mockbroker.Cluster){
		"the master restarts":      func(t *testing.T, c *mockbroker.Cluster) { restart(t, c.Broker(0)) },
		"the name server restarts": func(t *testing.T, c *mockbroker.Cluster) { restart(t, c.NameServer(0)) },
		"the master changes":       func(t *testing.T, c *mockbroker.Cluster) { require.NoError(t, c.Failover(0)) },
		"another topic is deleted": func(t *testing.T, c *mockbroker.Cluster) {
			connect(t, c.Broker(0)).ok(deleteTopic("another"))
			c.Advance(30 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachVersion(t, func(t *testing.T, v mockbroker.Version) {
				c, _ := start(t, mockbroker.Options{Version: v, Replicas: true, NameServers: 2})
				require.NoError(t, c.CreateTopic("another", 1))
				ns := connect(t, c.NameServer(0))
				ns.ok(wipeWritePerm())
				restart(t, c.Replica(0))
				c.Advance(time.Hour)
				assert.Equal(t, readOnly, ns.routedPerm())
				assert.Equal(t, readWrite, connect(t, c.NameServer(1)).routedPerm(), "on the other name server")

				event(t, c)
				assert.Equal(t, readWrite, connect(t, c.NameServer(0)).routedPerm())
			})
		})
	}
}

func TestV4RestoresEditedRoutesWhenASendCreatesATopic(t *testing.T) {
	t.Parallel()
	deleteRoute := protocol.NewCommand(protocol.ReqDeleteTopicRoute, &protocol.TopicRequest{Topic: topic}, nil)
	for _, edit := range []*remoting.Command{wipeWritePerm(), deleteRoute} {
		c, w := start(t, mockbroker.Options{Version: mockbroker.V4, NameServers: 2})
		ns := connect(t, c.NameServer(1))
		ns.ok(edit)
		w.ok(send("another", "m"))
		assert.Equal(t, readWrite, ns.routedPerm())
	}
}

func TestARestartedNameServerHasItsConfigurationAndAllRoutes(t *testing.T) {
	eachVersion(t, func(t *testing.T, v mockbroker.Version) {
		c, _ := start(t, mockbroker.Options{Version: v})
		ns := connect(t, c.NameServer(0))
		ns.ok(updateNameServer("orderMessageEnable=true"))
		ns.ok(putOrderConf("broker-a:1"))
		c.NameServer(0).Stop()
		require.NoError(t, c.CreateTopic("another", 1))
		assert.Equal(t, "broker-a:1", restart(t, c.NameServer(0)).route().OrderConf)
	})
}

func TestAReplicaLeavesTheDeletionOfATopicToItsMaster(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{Replicas: true})
	w.ok(send(topic, "m"))
	connect(t, c.Replica(0)).ok(deleteTopic(topic))
	assert.Len(t, c.Messages(topic), 1)
}
