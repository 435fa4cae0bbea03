package conformance

import "strings"

func port(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }

// kvKey names an entry of a name server's KV config that no other case uses.
func kvKey(c *client) fields { return fields{"namespace": c.h.Group, "key": "k"} }

// configCases change nothing that another case could notice. The others are in operationCases.
var configCases = cases{
	"a name server keeps a value until it is replaced or deleted": func(c *client) {
		ns := c.nameServer()
		ns.call(100, kvKey(c).with(fields{"value": "first"})).ok()
		ns.call(101, kvKey(c)).ok().has(fields{"value": "first"})
		ns.call(100, kvKey(c).with(fields{"value": "second"})).ok()
		ns.call(101, kvKey(c)).ok().has(fields{"value": "second"})
		ns.call(102, kvKey(c)).ok()
		ns.call(101, kvKey(c)).is(22, "No config item, Namespace: "+c.h.Group+" Key: k")
	},
	"a value belongs to its namespace": func(c *client) {
		ns := c.nameServer()
		ns.call(100, kvKey(c).with(fields{"value": "v"})).ok()
		ns.call(101, kvKey(c).with(fields{"namespace": c.h.Topic})).is(22)
	},
	"a value needs a namespace and a key": func(c *client) {
		ns := c.nameServer()
		ns.call(100, kvKey(c).with(fields{"value": "v", "key": ""})).is(1, "namespace or key is null")
		ns.call(100, kvKey(c).with(fields{"value": "v", "namespace": ""})).is(1, "namespace or key is null")
	},
	"deleting a value that is not there succeeds": func(c *client) { c.nameServer().call(102, kvKey(c)).ok() },
	"a name server's settings are a properties file": func(c *client) {
		c.nameServer().call(319, nil).ok().holds("orderMessageEnable=false\n", "clusterTest=false\n", "listenPort="+port(c.h.NameServers[0])+"\n")
	},
	"a broker may be read and written": func(c *client) { c.call(26, nil).ok().holds("brokerPermission=6\n") },
	"an empty change of settings succeeds": func(c *client) {
		c.post(25, "").ok()
		c.nameServer().post(318, "").ok()
	},
	"an unknown broker has no write permission to wipe or add": func(c *client) {
		ns, absent := c.nameServer(), fields{"brokerName": "absent"}
		ns.call(205, absent).ok().has(fields{"wipeTopicCount": "0"})
		ns.call(327, absent).ok().has(fields{"addTopicCount": "0"})
	},
}
