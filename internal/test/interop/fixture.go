package interop

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// bootPatience covers a first download, and several clusters starting at once.
const bootPatience = 6 * time.Minute

// A Fixture is a cluster for a test, with the Java client of the same line.
type Fixture struct {
	testenv.Env
	Line    Line
	Cluster *Cluster // nil for the mock
}

// lazy starts something for each line on first use.
type lazy[T interface{ Close() error }] struct {
	start func(context.Context, Line) (T, error)
	lines [2]struct {
		once    sync.Once
		value   T
		err     error
		started bool
	}
}

func (l *lazy[T]) get(t testing.TB, line Line) T {
	t.Helper()
	e := &l.lines[line-V4]
	e.once.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), bootPatience)
		defer cancel()
		e.value, e.err = l.start(ctx, line)
		e.started = e.err == nil
	})
	require.NoError(t, e.err)
	return e.value
}

func (l *lazy[T]) close() (err error) {
	for i := range l.lines {
		if e := &l.lines[i]; e.started {
			err = errors.Join(err, e.value.Close())
		}
	}
	return err
}

// What the tests of one binary share. Main stops it.
var (
	sharedClusters = lazy[*Cluster]{start: func(ctx context.Context, line Line) (*Cluster, error) {
		return Start(ctx, Options{Line: line, Brokers: 2})
	}}
	sharedJava = lazy[*Java]{start: func(ctx context.Context, line Line) (*Java, error) {
		return StartJava(ctx, JavaOptions{Line: line})
	}}
)

// Main runs the tests, stops what they shared, and returns the exit code.
// The tests mostly wait for brokers, so unless -parallel is given, more run at once than there are cores.
func Main(m *testing.M) int {
	err := flag.Set("test.parallel", "8")
	flag.Parse()
	code := m.Run()
	if err := errors.Join(err, sharedJava.close(), sharedClusters.close()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

// Shared returns the line's shared cluster, with the masters broker-a and broker-b. Do not stop or reconfigure it.
func Shared(t testing.TB, line Line) Fixture {
	t.Helper()
	c := sharedClusters.get(t, line)
	return Fixture{c.Env(), line, c}
}

// Private starts a cluster that ends with the test. That costs seconds of CPU for each server, so the top-level test
// must not be parallel.
func Private(t testing.TB, opts Options) Fixture {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), bootPatience)
	defer cancel()
	c, err := Start(ctx, opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return Fixture{c.Env(), opts.Line, c}
}

// ForEachLine runs body in the parallel subtests "4.9" and "5.x".
func ForEachLine(t *testing.T, body func(*testing.T, Line)) {
	for _, line := range Lines() {
		t.Run(line.String(), func(t *testing.T) {
			t.Parallel()
			body(t, line)
		})
	}
}

// OnBothLines is ForEachLine on the shared clusters.
func OnBothLines(t *testing.T, body func(*testing.T, Fixture)) {
	ForEachLine(t, func(t *testing.T, line Line) { body(t, Shared(t, line)) })
}

// SharedJava returns the line's shared JVM, which needs no cluster.
func SharedJava(t testing.TB, line Line) *Java {
	t.Helper()
	return sharedJava.get(t, line)
}

// JavaProducer starts a Java producer that ends with the test. Like the other Java clients of a Fixture, it runs in the
// shared JVM and uses the fixture's name servers unless it is given others.
func (f Fixture) JavaProducer(t testing.TB, opts JavaProducerOptions) *JavaProducer {
	t.Helper()
	f.aim(&opts.JavaConfig)
	return startForTest(t, SharedJava(t, f.Line).NewProducer, opts)
}

// JavaPush starts a Java push consumer that ends with the test.
func (f Fixture) JavaPush(t testing.TB, opts JavaPushOptions) *JavaPush {
	t.Helper()
	f.aim(&opts.JavaConfig)
	return startForTest(t, SharedJava(t, f.Line).NewPush, opts)
}

// JavaPull starts a Java lite pull consumer that ends with the test.
func (f Fixture) JavaPull(t testing.TB, opts JavaPullOptions) JavaPull {
	t.Helper()
	f.aim(&opts.JavaConfig)
	return startForTest(t, SharedJava(t, f.Line).NewPull, opts)
}

// JavaReadAll returns all that Java reads in a topic, once that is at least n messages.
func (f Fixture) JavaReadAll(t testing.TB, topic string, n int) []JavaReceived {
	t.Helper()
	j, read := SharedJava(t, f.Line), JavaRead{Topic: topic}
	f.aim(&read.JavaConfig)
	ctx := testenv.Context(t)
	var got []JavaReceived
	err := retry(ctx, 200*time.Millisecond, func() (err error) {
		if got, err = j.ReadAll(ctx, read); err == nil && len(got) < n {
			err = fmt.Errorf("%s holds %d of %d messages", topic, len(got), n)
		}
		return err
	})
	require.NoError(t, err)
	return got
}

// MQAdmin returns what the line's mqadmin prints.
func (f Fixture) MQAdmin(t testing.TB, args ...string) (out string) {
	t.Helper()
	// It allows a request 3 to 5 s, its own warming up included, which a busy machine can use up.
	testenv.Await(t, args[0]+" to beat its own timeout", func() bool {
		var err error
		out, err = runMQAdmin(testenv.Context(t), f.Line, f.NameServers, args...)
		require.NoError(t, err)
		return !strings.Contains(out, "RemotingTimeoutException") && !strings.Contains(out, "RemotingConnectException")
	})
	return out
}

// Await returns the deliveries once there are at least n.
func (c *JavaPush) Await(t testing.TB, n int) []JavaDelivery {
	t.Helper()
	testenv.Await(t, fmt.Sprintf("%d deliveries to Java", n), func() bool { return len(c.Deliveries()) >= n })
	return c.Deliveries()
}

// JavaSubscribe returns the options of a member of group that reads all of topic from its start.
func JavaSubscribe(group, topic string) JavaConsumerOptions {
	return JavaConsumerOptions{JavaConfig: JavaConfig{Group: group}, Subscriptions: []JavaSubscription{{Topic: topic}}}
}

func (f Fixture) aim(cfg *JavaConfig) {
	if cfg.NameServers == nil {
		cfg.NameServers = f.NameServers
	}
}

func startForTest[O any, C interface{ Close(context.Context) error }](t testing.TB, start func(context.Context, O) (C, error), opts O) C {
	t.Helper()
	c, err := start(testenv.Context(t), opts)
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
		defer cancel()
		require.NoError(t, c.Close(ctx))
	})
	return c
}
