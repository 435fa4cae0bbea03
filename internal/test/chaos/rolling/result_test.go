package rolling

import (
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
	calls := []Delivery{{"early", at(0)}, {"early", at(1)}, {"a", at(1)}, {"b", at(2)}, {"c", at(4)}, {"after a lull", at(21)}}
	result := func(sent []message, more ...Delivery) Result {
		return judge(sent, began, []Member{&process{deliveries: calls}, &process{deliveries: more}})
	}

	require.Equal(t, Result{Messages: 4, Standstill: 2 * time.Second}, result(sent))
	require.NoError(t, result(sent).Err())
	require.ErrorContains(t, result(sent, Delivery{"a", at(3)}).Err(), "1 duplicates, 0 misses, longest standstill 2s")

	sent = append(sent, message{"d", other, at(0)})
	require.ErrorContains(t, result(sent).Err(), "0 duplicates, 1 misses, longest standstill 1m")
	require.ErrorContains(t, result(sent, Delivery{"d", at(3)}).Err(), "0 duplicates, 0 misses, longest standstill 3s")
}
