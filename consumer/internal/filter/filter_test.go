package filter_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/filter"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/test/parttest"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestMain(m *testing.M) { testrun.Main(m) }

func compile(t *testing.T, f rocketmq.Filter) *filter.Filter {
	t.Helper()
	compiled, err := filter.New("ns%orders", f)
	require.NoError(t, err)
	return compiled
}

func check(c *parttest.Cluster, env *part.Env, f *filter.Filter, q rocketmq.Queue) error {
	broker := env.Cluster.BrokerFor(q)
	return f.CheckWith(c.Ctx, env, broker.Name, broker.Master)
}

func TestTagsAreComparedWholeAndNotByTheirHash(t *testing.T) {
	require.Equal(t, protocol.JavaHash("Aa"), protocol.JavaHash("BB"))
	tags := compile(t, rocketmq.Tags("Aa", "paid"))
	for tag, want := range map[string]bool{"Aa": true, "paid": true, "BB": false, "": false} {
		assert.Equal(t, want, tags.MatchesTag(tag), "tag %q", tag)
	}
}

func TestAFilterThatNamesNoTagPassesEveryTag(t *testing.T) {
	for _, f := range []rocketmq.Filter{{}, rocketmq.Tags("*"), rocketmq.SQL("a = 1")} {
		assert.True(t, compile(t, f).MatchesTag("any"), f.Expression())
		assert.True(t, compile(t, f).MatchesTag(""), f.Expression())
	}
}

func TestSQLThatDoesNotCompileIsInvalid(t *testing.T) {
	_, err := filter.New("orders", rocketmq.SQL("a = = 1"))
	assert.ErrorIs(t, err, rocketmq.ErrInvalid)
}

func TestANewFilterGetsAHigherVersionWhateverTheClockDoes(t *testing.T) {
	for _, oldIsAheadBy := range []int64{-1000, 0, 1000} {
		old, next := compile(t, rocketmq.Tags("a")), compile(t, rocketmq.Tags("b"))
		own := next.Wire.Version
		old.Wire.Version = own + oldIsAheadBy
		next.Supersede(old)
		assert.Greater(t, next.Wire.Version, old.Wire.Version)
		assert.GreaterOrEqual(t, next.Wire.Version, own)
	}
}

func TestEachBrokerIsAskedToCompileSQLUntilItHasDoneSo(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{Brokers: 2}, 1)
	env := c.NewEnv(cluster.Options{})
	sql := compile(t, rocketmq.SQL("a = 1"))
	c.Intercept(protocol.ReqCheckClientConfig, parttest.Times(1, parttest.Refuse(protocol.SystemError)))
	require.Error(t, check(c, env, sql, c.Queues[0]))
	for range 2 {
		require.NoError(t, check(c, env, sql, c.Queues[0]))
		require.NoError(t, check(c, env, sql, c.Queues[1]))
	}

	var asked []string
	for _, r := range c.Requests(protocol.ReqCheckClientConfig) {
		asked = append(asked, r.Fields.Get("bname"))
	}
	assert.Equal(t, []string{"broker-a", "broker-a", "broker-b"}, asked)
}

func TestABrokerWithoutSQLRefusesOnlySQLAndItsSettingIsNamed(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{DisableSQL: true}, 1)
	env := c.NewEnv(cluster.Options{})
	require.NoError(t, check(c, env, compile(t, rocketmq.Tags("a")), c.Queues[0]))
	assert.Empty(t, c.Requests(protocol.ReqCheckClientConfig))

	err := check(c, env, compile(t, rocketmq.SQL("a = 1")), c.Queues[0])
	assert.ErrorIs(t, err, rocketmq.ErrUnsupported)
	assert.ErrorContains(t, err, "enablePropertyFilter=true")
}
