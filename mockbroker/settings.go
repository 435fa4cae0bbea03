package mockbroker

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// The settings that a request can change: one of a broker, and one of a name server.
const (
	settingPermission    = "brokerPermission"
	settingOrderMessages = "orderMessageEnable"
)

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

// refuseChanges returns a refusal if changes would alter any setting but the changeable one, and otherwise nil.
// RocketMQ accepts every name. If the mock did too, a test would go on as if the setting had taken effect.
func (s settings) refuseChanges(changes settings, changeable string) *remoting.Command {
	for _, name := range sortedKeys(changes) {
		current, known := s[name]
		if name != changeable && (!known || current != changes[name]) {
			return refuse(protocol.NotSupported, "the mock cannot change %.100s while it runs, only %s; nothing was changed", name, changeable)
		}
	}
	return nil
}

func (b *broker) settings() settings {
	levels := make([]string, len(b.DelayLevels))
	for i, d := range b.DelayLevels {
		levels[i] = fmt.Sprintf("%.0fs", d.Seconds())
	}
	return settings{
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
	}
}

func (b *broker) getSettings(*request) *remoting.Command { return b.settings().answer() }

// updateSettings changes this broker only, not the other one of its name.
func (b *broker) updateSettings(r *request) *remoting.Command {
	changes := parseSettings(r.Body)
	if refusal := b.settings().refuseChanges(changes, settingPermission); refusal != nil {
		return refusal
	}
	text, given := changes[settingPermission]
	if !given {
		return success()
	}
	permission, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return refuse(b.Version.invalid(), "%s is %.40q, which is not a number; nothing was changed", settingPermission, text)
	}
	b.permission = int(permission)
	if !b.isReplica() {
		b.dataVersion++
		b.registerAllTopics()
	}
	return success()
}

func (n *nameServer) settings() settings {
	return settings{
		"listenPort":         fmt.Sprint(n.server.addr.Port()),
		"clusterTest":        "false",
		settingOrderMessages: fmt.Sprint(n.orderMessages),
	}
}

func (n *nameServer) getSettings(*request) *remoting.Command { return n.settings().answer() }

func (n *nameServer) updateSettings(r *request) *remoting.Command {
	changes := parseSettings(r.Body)
	if refusal := n.settings().refuseChanges(changes, settingOrderMessages); refusal != nil {
		return refusal
	}
	if text, given := changes[settingOrderMessages]; given {
		n.orderMessages = protocol.IsTrue(text)
	}
	return success()
}
