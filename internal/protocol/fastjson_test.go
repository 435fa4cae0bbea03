package protocol

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
)

const offsetsInTheDialect = `{"offsetTable":{{"brokerName":"a}\"","queueId":9,"topic":"T"}:12,{"brokerName":"a}\"","queueId":10,"topic":"T"}:7}}`

func TestObjectKeysRoundTrip(t *testing.T) {
	want := OffsetTable{QueueMap[int64]{{"T", `a}"`, 9}: 12, {"T", `a}"`, 10}: 7}}
	assert.Equal(t, offsetsInTheDialect, string(Marshal(want)))
	for _, text := range []string{offsetsInTheDialect, strings.NewReplacer("{", "{\r\n\t", ",", " ,\n ").Replace(offsetsInTheDialect), string(MarshalStandard(want))} {
		got, err := Unmarshal[OffsetTable]([]byte(text))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestBareAndQuotedBrokerIDsGiveTheSameRoute(t *testing.T) {
	want := TopicRoute{Brokers: []BrokerData{{Name: "b", Addrs: BrokerAddrs{0: "h:1", 10: "h:2"}}}}
	for _, addrs := range []string{`{0:"h:1",10:"h:2"}`, `{"10":"h:2", "0":"h:1"}`} {
		got, err := Unmarshal[TopicRoute]([]byte(`{"new":{-1:[{2:3}],{"a":1}:2},"brokerDatas":[{"brokerName":"b","zone":null,"brokerAddrs":` + addrs + `}]}`))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	assert.Contains(t, string(Marshal(want)), `{0:"h:1",10:"h:2"}`)
}

func TestJSONNestedPastTheLimitIsRefused(t *testing.T) {
	nested := func(depth int) []byte {
		return []byte(`{"x":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}")
	}
	_, err := Unmarshal[TopicList](nested(MaxJSONDepth))
	assert.NoError(t, err)
	for _, data := range [][]byte{nested(MaxJSONDepth + 1), []byte(strings.Repeat("{", 1<<20))} {
		_, err = Unmarshal[TopicList](data)
		assert.ErrorIs(t, err, rocketmq.ErrTooLarge)
	}
}

func TestCutJSONIsRefused(t *testing.T) {
	for cut := range len(offsetsInTheDialect) {
		_, err := Unmarshal[OffsetTable]([]byte(offsetsInTheDialect[:cut]))
		assert.Error(t, err, "%q", offsetsInTheDialect[:cut])
	}
}

func FuzzFastjson(f *testing.F) {
	f.Add([]byte(offsetsInTheDialect))
	f.Add([]byte(`{"brokerDatas":[{"brokerAddrs":{0:"h:1",-1:"\\"}}],"consumerDataSet":[{"subscriptionDataSet":[{"codeSet":["1",2]}]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if standard, err := quoteKeys(data); json.Valid(data) && err == nil {
			require.Equal(t, string(data), string(standard), "standard JSON needs no change")
		}
		_, _ = Unmarshal[TopicRoute](data)
		_, _ = Unmarshal[Heartbeat](data)
		if table, err := Unmarshal[OffsetTable](data); err == nil {
			again, err := Unmarshal[OffsetTable](Marshal(table))
			require.NoError(t, err)
			require.LessOrEqual(t, len(again.Offsets), len(table.Offsets))
		}
	})
}
