package rocketmq_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
)

func TestTagsReadTheSameHoweverTheyAreTyped(t *testing.T) {
	want := rocketmq.Tags("a", "订单")
	assert.Equal(t, "a || 订单", want.Expression())
	assert.Equal(t, "TAG", want.Type())
	for _, typed := range [][]string{{"a||订单"}, {" 订单 ||\ta\r\n"}, {"a ||", "|| 订单", "a"}, {"a\u3000||\u00a0订单"}} {
		assert.Equal(t, want, rocketmq.Tags(typed...), "%q", typed)
	}
	assert.Equal(t, rocketmq.Filter{}, rocketmq.Tags("a", " * "))
	assert.Equal(t, "*", rocketmq.Filter{}.Expression())
	assert.Empty(t, rocketmq.Tags(" || ").Expression(), "no tag is not the same as all")
	assert.Equal(t, "SQL92", rocketmq.SQL("a > 1").Type())
}

func TestPositions(t *testing.T) {
	now := time.UnixMilli(1_700_000_000_123)
	assert.True(t, rocketmq.AtTime(now) == rocketmq.AtTime(now.UTC()))
	assert.True(t, rocketmq.Latest() == rocketmq.Position{})
	assert.False(t, rocketmq.AtOffset(0) == rocketmq.Earliest())
	at, ok := rocketmq.AtTime(now).Time()
	assert.True(t, ok && at.Equal(now))
	n, ok := rocketmq.AtOffset(7).Offset()
	assert.True(t, ok && n == 7)
	_, isTime := rocketmq.AtOffset(7).Time()
	_, isOffset := rocketmq.AtTime(now).Offset()
	assert.False(t, isTime || isOffset)
}

func TestDelayLevelNeverWaitsLessUpToTheLast(t *testing.T) {
	for d, level := range map[time.Duration]int{
		-1: 0, 0: 0, 1: 1, time.Second: 1, time.Second + 1: 2, 30 * time.Second: 4, 10 * time.Minute: 14,
		11 * time.Minute: 15, 30 * time.Minute: 16, 2 * time.Hour: 18, 99 * time.Hour: 18,
	} {
		assert.Equal(t, level, rocketmq.DelayLevelFor(d), d)
	}
}

func TestCredentialsNeverPrintTheirSecrets(t *testing.T) {
	keys := rocketmq.Credentials{AccessKey: "alice", SecretKey: "hunter2", SecurityToken: "hunter3"}
	var out bytes.Buffer
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		fmt.Fprintf(&out, verb+verb+verb, keys, &keys, rocketmq.Config{Credentials: keys})
	}
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "keys", keys, "nested", struct{ Keys rocketmq.Credentials }{keys})
	assert.Contains(t, out.String(), "alice")
	assert.NotContains(t, out.String(), "hunter")
}

func TestBrokerErrorsMatchOneSentinel(t *testing.T) {
	sentinels := []error{rocketmq.ErrInvalid, rocketmq.ErrTooLarge, rocketmq.ErrTopicNotFound, rocketmq.ErrDenied, rocketmq.ErrUnsupported, rocketmq.ErrOutcomeUnknown}
	for answer, want := range map[rocketmq.BrokerError]error{
		{Code: 1, Remark: "java.lang.NullPointerException"}:                 nil,
		{Code: 1, Remark: "org.apache.rocketmq.acl.common.AclException: x"}: rocketmq.ErrDenied,
		{Code: 2}:  nil,
		{Code: 3}:  rocketmq.ErrUnsupported,
		{Code: 16}: rocketmq.ErrDenied,
		{Code: 17}: rocketmq.ErrTopicNotFound,
		{Code: 29}: rocketmq.ErrInvalid,
	} {
		err := &rocketmq.OpError{Op: "send", Err: &answer}
		for _, sentinel := range sentinels {
			assert.Equal(t, errors.Is(want, sentinel), errors.Is(err, sentinel), "%v as %v", err, sentinel)
		}
	}
	assert.ErrorIs(t, rocketmq.ErrNotDurable, rocketmq.ErrOutcomeUnknown)
}

func TestReceived(t *testing.T) {
	r := rocketmq.Received{StoreHost: netip.MustParseAddrPort("192.0.2.1:10911"), LogOffset: 4096, System: "AB\x011\x02B\x012\x02B\x013"}
	assert.Equal(t, "C000020100002A9F0000000000001000", r.OffsetID())
	assert.Equal(t, "3", r.System.Get("B"))
	assert.Empty(t, r.System.Get("A"))
}

func TestClientsImportNeitherGnetNorATestLibrary(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "./producer", "./consumer", "./admin").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "json-iterator")
	assert.NotRegexp(t, `gnet|/ants/|testify|goleak|rapid|opentelemetry|(?m)^testing$`, string(out))
}
