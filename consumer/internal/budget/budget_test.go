package budget

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rocketmq/rocketmq/consumer/internal/task"
)

// holding returns an account of a topic that has taken that many bytes.
func holding(t *testing.T, b *Budget, topic string, bytes int) *Account {
	t.Helper()
	a := b.Open(Group{Topic: topic})
	require.True(t, a.Take(bytes, 0))
	return a
}

func claim(b *Budget, topic string, bytes int) *Claim {
	return b.Open(Group{Topic: topic}).Claim(bytes, task.NewSignal())
}

func TestTheOldestClaimThatFitsIsGrantedFirst(t *testing.T) {
	b := New(100)
	first, second := holding(t, b, "a", 50), holding(t, b, "b", 50)
	large, older, younger := claim(b, "c", 90), claim(b, "d", 40), claim(b, "e", 40)

	first.Refund(50)
	assert.True(t, older.Granted())
	assert.Len(t, older.wake, 1)
	assert.False(t, large.Granted() || younger.Granted())
	assert.True(t, first.Take(10, 0), "new work that fits does not wait either")

	younger.Withdraw()
	older.Withdraw()
	second.Refund(50)
	assert.True(t, large.Granted())
	assert.Equal(t, 100, b.Used())
}

func TestAGroupLeavesRoomForOtherGroupsAndForItsOwnSmallAccounts(t *testing.T) {
	b := New(8000)
	for b.Open(Group{Topic: "slow"}).Take(500, 0) {
		require.LessOrEqual(t, b.Used(), 7000)
	}
	assert.Equal(t, 1000, b.Open(Group{Topic: "quick"}).Room())
	assert.Equal(t, 1000, b.Open(Group{Topic: "slow", Broker: "other"}).Room())
	assert.Equal(t, 111, b.Open(Group{Topic: "slow"}).Room())
}

func TestGrowingWorkHasTheRoomOfNewWork(t *testing.T) {
	b := New(8000)
	holding(t, b, "a", 3500)
	a := holding(t, b, "a", 1000)
	assert.False(t, a.Take(3001, 1000))
	assert.True(t, a.Take(3000, 1000))
}

func TestOneClaimAboveTheLimitIsGrantedBesideTheOthers(t *testing.T) {
	b := New(100)
	holding(t, b, "stuck", 10)
	first, second := claim(b, "a", 150), claim(b, "b", 150)
	require.True(t, first.Granted())
	assert.False(t, second.Granted())
	assert.Equal(t, 90, b.Open(Group{}).Room(), "it takes nothing from the others")
	assert.False(t, first.account.Take(1, 0), "its account begins no other work")
	assert.True(t, first.account.Take(5, 150), "it may be larger than was thought")

	first.account.Refund(155)
	assert.True(t, second.Granted())
}

func TestWorkThatIsAloneMayExceedTheLimit(t *testing.T) {
	b := New(100)
	a := holding(t, b, "a", 60)
	other := holding(t, b, "b", 1)
	assert.False(t, a.Take(60, 60))
	other.Refund(1)
	assert.True(t, a.Take(60, 60))
}

func TestSmallRequestsCannotPassAClaimForEver(t *testing.T) {
	b := New(100)
	busy := holding(t, b, "a", 40)
	large := claim(b, "b", 90)
	for range 11 {
		require.False(t, large.Granted())
		require.True(t, busy.Take(10, 0))
		busy.Refund(10)
	}
	assert.True(t, large.Granted())
}

func TestAnOverdraftEndsOnceItsBytesFit(t *testing.T) {
	b := New(100)
	slow, busy := holding(t, b, "slow", 70), b.Open(Group{Topic: "busy"})
	passed := claim(b, "passed", 40)
	for !passed.Granted() {
		require.True(t, busy.Take(1, 0))
		busy.Refund(1)
	}
	require.Zero(t, passed.account.Room())

	slow.Refund(70)
	assert.Positive(t, passed.account.Room())
}

func TestAClaimIsStuckOnlyWhileNoOlderOneIsGranted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(100)
		full := holding(t, b, "a", 100)
		oldest := claim(b, "b", 90)
		claim(b, "c", 40)
		youngest := claim(b, "d", 40)
		time.Sleep(time.Minute)
		full.Refund(40)
		assert.Equal(t, time.Minute, oldest.StuckFor())
		assert.Zero(t, youngest.StuckFor())
	})
}

func TestTheFairShareFollowsTheAccounts(t *testing.T) {
	b := New(120)
	a := b.Open(Group{})
	assert.Equal(t, 120, a.FairShare())
	b.Open(Group{})
	b.Open(Group{})
	b.Open(Group{Topic: "gone"}).Close()
	assert.Equal(t, 40, a.FairShare())
	assert.Len(t, b.groups, 1)
}

func TestTheLimitIsExceededByOnePieceAtMostAndEveryClaimIsGrantedInTheEnd(t *testing.T) {
	const limit, largest = 100, 150
	rapid.Check(t, func(t *rapid.T) {
		b := New(limit)
		accounts := []*Account{b.Open(Group{}), b.Open(Group{}), b.Open(Group{Topic: "other"})}
		var pieces []*Claim
		finish := func(i int) {
			pieces[i].Withdraw()
			pieces = append(pieces[:i], pieces[i+1:]...)
		}
		t.Repeat(map[string]func(*rapid.T){
			"claim": func(t *rapid.T) {
				a := rapid.SampledFrom(accounts).Draw(t, "account")
				pieces = append(pieces, a.Claim(rapid.IntRange(1, largest).Draw(t, "bytes"), task.NewSignal()))
			},
			"finish": func(t *rapid.T) {
				if len(pieces) > 0 {
					finish(rapid.IntRange(0, len(pieces)-1).Draw(t, "which"))
				}
			},
			"": func(t *rapid.T) {
				require.LessOrEqual(t, b.Used()-b.overdraft.bytes, limit)
				require.LessOrEqual(t, b.overdraft.bytes, largest)
			},
		})
		for len(pieces) > 0 {
			i := slices.IndexFunc(pieces, (*Claim).Granted)
			require.NotEqual(t, -1, i, "claims wait although nothing is held")
			finish(i)
		}
		require.Zero(t, b.Used())
		require.Zero(t, b.overdraft)
	})
}
