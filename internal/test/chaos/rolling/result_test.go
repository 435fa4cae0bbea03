package rolling

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
)

func TestResultCountsDuplicatesMissesAndStandstills(t *testing.T) {
	began := time.Now().Add(-time.Minute)
	at := func(seconds time.Duration) time.Time { return began.Add(seconds * time.Second) }
	busy, other := rocketmq.Queue{ID: 0}, rocketmq.Queue{ID: 1}
	sent := []message{{"early", busy, at(-1)}, {"a", busy, at(0)}, {"b", busy, at(0)}, {"c", busy, at(0)}, {"after a lull", busy, at(20)}}
	calls := []Delivery{
		{Body: "early", End: at(0)}, {Body: "early", End: at(1)}, {Body: "a", End: at(1)},
		{Body: "b", End: at(2)}, {Body: "c", End: at(4)}, {Body: "after a lull", End: at(21)},
	}
	result := func(sent []message, more ...Delivery) Result {
		return judge(sent, began, []Member{&process{deliveries: calls}, &process{deliveries: more}})
	}

	require.Equal(t, Result{Messages: 4, Standstill: 2 * time.Second, LongestWait: 4 * time.Second}, result(sent))
	require.NoError(t, result(sent).Err())
	require.ErrorContains(t, result(sent, Delivery{Body: "a", End: at(3)}).Err(), "1 duplicates, 0 misses, longest standstill 2s")

	sent = append(sent, message{"d", other, at(0)})
	require.ErrorContains(t, result(sent).Err(), "0 duplicates, 1 misses, longest standstill 1m")
	require.ErrorContains(t, result(sent, Delivery{Body: "d", End: at(3)}).Err(), "0 duplicates, 0 misses, longest standstill 3s")
}

func TestKeyResultCountsDisorderOverlapsAndCatchingUp(t *testing.T) {
	// Messages 0 to 2 have one key. Messages 16 and 24 have others, of the same queue.
	call := func(n int, start, end int64) Delivery {
		return Delivery{Body: strconv.Itoa(n), Start: time.Unix(start, 0), End: time.Unix(end, 0), Stopping: start >= 6}
	}
	result := func(calls ...Delivery) *KeyResult { return judgeKeys([]Member{&process{deliveries: calls}}) }

	good := result(call(0, 0, 4), call(16, 1, 2), call(1, 4, 5), call(2, 6, 7), call(24, 8, 9))
	require.Equal(t, &KeyResult{Overtaken: 2, CaughtUp: 1}, good)
	require.NoError(t, good.Err())
	require.ErrorContains(t, result(call(1, 0, 1), call(0, 2, 3)).Err(), "1 out of order, 0 beside")
	require.ErrorContains(t, result(call(0, 0, 5), call(1, 1, 2), call(2, 3, 4)).Err(), "0 out of order, 2 beside")
	require.ErrorContains(t, Result{Keys: result(call(0, 0, 1), call(1, 6, 7))}.Err(), "no member had to catch up")
}
