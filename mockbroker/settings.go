package mockbroker

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// The settings that a request can change.
const (
	settingPermission = "brokerPermission"
	// Only a 5.x broker has these.
	settingTimerWheel      = "timerWheelEnable"
	settingServerSideReset = "useServerSideResetOffset"
	settingRejectPull      = "rejectPullConsumerEnable"
	settingActingMaster    = "enableSlaveActingMaster"
	settingRecall          = "recallMessageEnable"

	// These are a name server's, and only 5.x has the second.
	settingOrderMessages       = "orderMessageEnable"
	settingSupportActingMaster = "supportActingMaster"
)

// switches are the settings of a server that are true or false, and that a request can change.
type switches map[string]bool

func newBrokerSwitches(v Version) switches {
	return pick(v, switches{}, switches{
		settingTimerWheel: true, settingServerSideReset: true, settingRecall: true, settingActingMaster: false, settingRejectPull: false,
	})
}

func newNameServerSwitches(v Version) switches {
	return pick(v, switches{settingOrderMessages: false}, switches{settingOrderMessages: false, settingSupportActingMaster: false})
}

// apply takes those of changes that name a switch.
func (s switches) apply(changes settings) {
	for name := range s {
		if text, given := changes[name]; given {
			s[name] = protocol.IsTrue(text)
		}
	}
}

// addTo adds the switches to a server's other settings, and returns them all.
func (s switches) addTo(others settings) settings {
	for name, on := range s {
		others[name] = strconv.FormatBool(on)
	}
	return others
}

// settings are a server's configuration, by RocketMQ's names.
type settings map[string]string

// parseSettings reads a Java properties file. It knows no escapes, which no name or value that the mock takes needs.
func parseSettings(text []byte) settings {
	parsed := settings{}
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		end := strings.IndexAny(line, "=: \t")
		if end < 0 {
			end = len(line)
		}
		value := strings.TrimSpace(line[end:])
		if strings.HasPrefix(value, "=") || strings.HasPrefix(value, ":") {
			value = strings.TrimSpace(value[1:])
		}
		parsed[line[:end]] = value
	}
	return parsed
}

// answer is in the form of a Java properties file.
func (s settings) answer() *remoting.Command {
	var text []byte
	for _, name := range sortedKeys(s) {
		text = fmt.Appendf(text, "%s=%s\n", name, s[name])
	}
	return &remoting.Command{Body: text}
}

// refuseChanges returns a refusal if changes would alter any setting but the changeable ones, and otherwise nil.
// RocketMQ accepts every name. If the mock did too, a test would go on as if the setting had taken effect.
func (s settings) refuseChanges(changes settings, changeable []string) *remoting.Command {
	for _, name := range sortedKeys(changes) {
		current, known := s[name]
		if !slices.Contains(changeable, name) && (!known || current != changes[name]) {
			return refuse(protocol.NotSupported, "the mock cannot change %.100s while it runs, only %s; nothing was changed",
				name, strings.Join(changeable, ", "))
		}
	}
	return nil
}

func (b *broker) settings() settings {
	levels := make([]string, len(b.DelayLevels))
	for i, d := range b.DelayLevels {
		levels[i] = fmt.Sprintf("%.0fs", d.Seconds())
	}
	return b.switches.addTo(settings{
		"brokerClusterName":           clusterName,
		"brokerName":                  b.name,
		"brokerId":                    fmt.Sprint(b.id),
		"listenPort":                  fmt.Sprint(b.server.addr.Port()),
		settingPermission:             fmt.Sprint(b.permission),
		"autoCreateTopicEnable":       fmt.Sprint(!b.DisableTopicCreation),
		"autoCreateSubscriptionGroup": fmt.Sprint(!b.DisableGroupCreation),
		"enablePropertyFilter":        fmt.Sprint(!b.DisableSQL),
		"traceTopicEnable":            "true",
		"maxMessageSize":              fmt.Sprint(b.MaxMessageBytes),
		"messageDelayLevel":           strings.Join(levels, " "),
		"fileReservedTime":            fmt.Sprintf("%.0f", b.Retention.Hours()),
		"transactionTimeOut":          fmt.Sprint(b.CheckAfter.Milliseconds()),
		"transactionCheckInterval":    fmt.Sprint(b.CheckInterval.Milliseconds()),
		"transactionCheckMax":         fmt.Sprint(b.MaxChecks),
	})
}

func (b *broker) getSettings(*request) *remoting.Command { return b.settings().answer() }

// updateSettings changes this broker only, not the other one of its name.
func (b *broker) updateSettings(r *request) *remoting.Command {
	changes := parseSettings(r.Body)
	changeable := append(sortedKeys(b.switches), settingPermission)
	if refusal := b.settings().refuseChanges(changes, changeable); refusal != nil {
		return refusal
	}
	text, hasPermission := changes[settingPermission]
	if hasPermission {
		permission, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return refuse(b.Version.invalid(), "%s is %.40q, which is not a number; nothing was changed", settingPermission, text)
		}
		b.permission = int(permission)
	}
	b.switches.apply(changes)
	if hasPermission && !b.isReplica() {
		b.dataVersion++
	}
	b.registerAllTopics()
	return success()
}

func (n *nameServer) settings() settings {
	return n.switches.addTo(settings{
		"listenPort":  fmt.Sprint(n.server.addr.Port()),
		"clusterTest": "false",
	})
}

func (n *nameServer) getSettings(*request) *remoting.Command { return n.settings().answer() }

func (n *nameServer) updateSettings(r *request) *remoting.Command {
	changes := parseSettings(r.Body)
	if refusal := n.settings().refuseChanges(changes, sortedKeys(n.switches)); refusal != nil {
		return refusal
	}
	n.switches.apply(changes)
	return success()
}
