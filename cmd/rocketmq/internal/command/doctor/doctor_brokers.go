package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/remoting"
)

// RocketMQ's codes of the requests that package admin has no call for.
const (
	codeBrokerConfig = 26
	codeUnregister   = 35
)

// A broker is one server, with what only a raw request tells.
type broker struct {
	admin.Broker
	keysErr     error // the broker refuses the credentials themselves
	settings    map[string]string
	settingsErr error
}

func (b broker) isMaster() bool { return b.ID == 0 }
func (b broker) isUsable() bool { return b.isMaster() && !isUnreachable(b.Err) && b.keysErr == nil }

func inspectBroker(ctx context.Context, client *admin.Client, listed admin.Broker) broker {
	b := broker{Broker: listed, settings: map[string]string{}}
	if errors.Is(b.Err, rocketmq.ErrDenied) {
		// Every account may leave a group that nobody joins, so only wrong credentials fail here.
		fields := remoting.Fields{{Key: "clientID", Value: "doctor"}, {Key: "producerGroup", Value: "CLIENT_PROBE"}}
		_, b.keysErr = client.Call(ctx, b.Addr, &remoting.Command{Code: codeUnregister, Fields: fields})
	}
	if b.Err != nil {
		return b
	}
	resp, err := client.Call(ctx, b.Addr, &remoting.Command{Code: codeBrokerConfig})
	if err != nil {
		b.settingsErr = err
		return b
	}
	for line := range strings.Lines(string(resp.Body)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		b.settings[name] = value
	}
	return b
}

func checkBrokers(all []broker) (findings []finding) {
	for _, b := range all {
		findings = append(findings, b.check(all)...)
	}
	return append(findings, checkFeatures(all)...)
}

func (b broker) check(all []broker) []finding {
	r := report{subject: fmt.Sprintf("broker %s at %s", b.Name, b.Addr)}
	peers := slices.DeleteFunc(slices.Clone(all), func(other broker) bool { return other.Name != b.Name })
	if !b.isMaster() {
		r.subject = fmt.Sprintf("replica of %s at %s", b.Name, b.Addr)
	}
	if !peers[0].isMaster() && peers[0].Addr == b.Addr {
		r.add(problem, "master", "the broker has no master, so it takes no messages", "start the master; if it is gone for good, set the producers' MoveKeysAfter")
	}
	switch {
	case isUnreachable(b.Err):
		r.add(problem, "broker-address", textOf(b.Err),
			"check that the broker runs, that its brokerIP1 is an address that this host can reach, and that both sides agree on TLS")
	case b.keysErr != nil:
		r.add(problem, "credentials", textOf(b.keysErr), "check ROCKETMQ_ACCESS_KEY and ROCKETMQ_SECRET_KEY, or the keys in the URL")
	case errors.Is(b.Err, rocketmq.ErrDenied):
		r.addFailure("broker", fmt.Errorf("it accepts the credentials, but does not show its state: %w", b.Err))
	case b.Err != nil:
		r.add(problem, "broker", textOf(b.Err), "read the broker's log")
	default:
		r.addFailure("broker", b.settingsErr)
		b.checkDisk(&r)
		b.checkMaster(&r, all, len(peers)-1)
	}
	return r.orFine("broker", fmt.Sprintf("answers, runs %s, and its disk is %s full", b.Version, percent(b.DiskUsed)))
}

func percent(part float64) string { return strconv.Itoa(int(100*part)) + "%" }

// limit reads a setting that is a percentage.
func (b broker) limit(setting string, byDefault float64) float64 {
	n, err := strconv.Atoi(b.settings[setting])
	if err != nil {
		return byDefault
	}
	return float64(n) / 100
}

func (b broker) checkDisk(r *report) {
	const advice = "add disk space, or lower fileReservedTime"
	refuseAt, deleteAt := b.limit("diskSpaceWarningLevelRatio", 0.9), b.limit("diskSpaceCleanForciblyRatio", 0.85)
	switch {
	case b.DiskUsed < 0:
		r.add(warning, "disk", "it does not tell how full its disk is, as before it has stored a message", "")
	case b.DiskUsed > refuseAt:
		r.add(problem, "disk", fmt.Sprintf("its disk is %s full, and above %s it refuses messages", percent(b.DiskUsed), percent(refuseAt)), advice)
	case b.DiskUsed > deleteAt:
		r.add(warning, "disk", fmt.Sprintf("its disk is %s full, and above %s it deletes messages before their time", percent(b.DiskUsed), percent(deleteAt)), advice)
	}
}

func (b broker) checkMaster(r *report, all []broker, replicas int) {
	if !b.isMaster() {
		return
	}
	const permRead = 4
	perm, err := strconv.Atoi(b.settings["brokerPermission"])
	if err == nil && perm&permRead == 0 {
		r.add(problem, "broker-permission", fmt.Sprintf("brokerPermission is %d, so nobody can consume from it", perm), "set brokerPermission=6")
	}
	resume := "if that is not on purpose, run: rocketmq cluster resume " + b.Name
	switch {
	case b.Writable:
	case slices.ContainsFunc(all, func(other broker) bool { return other.Writable && other.Cluster == b.Cluster }):
		r.add(warning, "broker-permission", "it is drained, so it gets no new messages", resume)
	default:
		r.add(problem, "broker-permission", "it is drained, and no other broker of its cluster takes messages", resume)
	}
	if b.settings["brokerRole"] == "SYNC_MASTER" && replicas == 0 && b.settings["enableControllerMode"] != "true" {
		r.add(problem, "replica", "it is a SYNC_MASTER with no replica, so a send can fall short of replication", "start its replica, or set brokerRole=ASYNC_MASTER")
	}
}

// A feature is something that a program may need, and that a master may lack.
type feature struct {
	check, text, advice string
	isMissing           func(broker) bool
}

func hasSetting(name, value string) func(broker) bool {
	return func(b broker) bool { return b.settings[name] == value }
}

var (
	refusesSQL      = hasSetting("enablePropertyFilter", "false")
	createsNoGroups = hasSetting("autoCreateSubscriptionGroup", "false")
)

func isOlderThan(version ...int) func(broker) bool {
	return func(b broker) bool {
		var numbers []int
		for part := range strings.SplitSeq(b.Version, ".") {
			if n, err := strconv.Atoi(part); err == nil {
				numbers = append(numbers, n)
			}
		}
		return len(numbers) > 0 && slices.Compare(numbers, version) < 0
	}
}

// checkFeatures explains the errors of programs that cannot start, and so are not there to be seen.
func checkFeatures(all []broker) (findings []finding) {
	for _, f := range []feature{
		{"sql", "SQL filters are turned off", "if a consumer needs them, set enablePropertyFilter=true", refusesSQL},
		{"group-creation", "a consumer cannot create its group", "create each group with: rocketmq group create", createsNoGroups},
		{"topic-creation", "a send does not create its topic", "create each topic with: rocketmq topic create", hasSetting("autoCreateTopicEnable", "false")},
		{"pull", "pull consumers are rejected", "use a Push, or set rejectPullConsumerEnable=false", hasSetting("rejectPullConsumerEnable", "true")},
		{"recall", "recall is turned off", "if a producer needs it, set recallMessageEnable=true", hasSetting("recallMessageEnable", "false")},
		{"timer", "the timer is turned off, so DeliverAt does not work", "use DelayLevel, or set timerWheelEnable=true", hasSetting("timerWheelEnable", "false")},
		{"timer", "DeliverAt and recall need RocketMQ 5.x", "use DelayLevel", isOlderThan(5)},
		{"pop", "POP needs RocketMQ 5.1.4 or later", "use a Push", isOlderThan(5, 1, 4)},
	} {
		if names := mastersWhere(all, f.isMissing); len(names) > 0 {
			findings = append(findings, finding{Status: note, Check: f.check, Subject: some(names), Text: f.text, Advice: f.advice})
		}
	}
	return findings
}

func mastersWhere(all []broker, cond func(broker) bool) (names []string) {
	for _, b := range all {
		if b.isMaster() && cond(b) {
			names = append(names, b.Name)
		}
	}
	return names
}
