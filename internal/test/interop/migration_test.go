package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	officialconsumer "github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	officialproducer "github.com/apache/rocketmq-client-go/v2/producer"
	jsoniter "github.com/json-iterator/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/offsetstore"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/rebalance"
)

// These tests back what docs/migrating-from-go.md promises.

func queuesOfBothClients(n int) (ours []rocketmq.Queue, theirs []*primitive.MessageQueue) {
	for id := range n {
		ours = append(ours, rocketmq.Queue{Topic: "orders", Broker: "broker-a", ID: id})
		theirs = append(theirs, &primitive.MessageQueue{Topic: "orders", BrokerName: "broker-a", QueueId: id})
	}
	return ours, theirs
}

func TestHashFNVPicksTheOfficialClientsQueue(t *testing.T) {
	t.Parallel()
	selector := officialproducer.NewHashQueueSelector()
	for i := range 1000 {
		ours, theirs := queuesOfBothClients(1 + i%13)
		key := fmt.Sprint("订单-", i)
		got, err := producer.HashFNV(t.Context(), &rocketmq.Message{ShardingKey: key}, ours)
		require.NoError(t, err)
		require.Equal(t, selector.Select(primitive.NewMessage("orders", nil).WithShardingKey(key), theirs, "").QueueId, got.ID, key)
	}
}

func TestOnlySomeStrategiesCanShareAGroupWithTheOfficialClient(t *testing.T) {
	t.Parallel()
	agree := func(strategy rebalance.Strategy, official officialconsumer.AllocateStrategy) bool {
		members := []string{"a", "b", "c", "d", "e"}
		for n := range 12 * len(members) {
			ours, theirs := queuesOfBothClients(1 + n/len(members))
			group := members[:1+n%len(members)]
			for _, self := range group {
				got, err := strategy.Assign(rebalance.Input{Group: "g", Topic: "orders", Self: self, Members: group, Queues: ours})
				require.NoError(t, err)
				var want []rocketmq.Queue
				for _, q := range official("g", self, theirs, group) {
					want = append(want, ours[q.QueueId])
				}
				if fmt.Sprint(got) != fmt.Sprint(want) {
					return false
				}
			}
		}
		return true
	}
	assert.True(t, agree(rebalance.Average(), officialconsumer.AllocateByAveragely))
	assert.True(t, agree(rebalance.Circle(), officialconsumer.AllocateByAveragelyCircle))
	assert.False(t, agree(rebalance.ConsistentHash(10), officialconsumer.AllocateByConsistentHash(10)))
}

func TestACopyOfTheOfficialClientsOffsetFileIsRead(t *testing.T) {
	t.Parallel()
	ours, theirs := queuesOfBothClients(3)
	data, err := jsoniter.Marshal(officialconsumer.OffsetSerializeWrapper{
		OffsetTable: map[officialconsumer.MessageQueueKey]int64{officialconsumer.MessageQueueKey(*theirs[2]): 42},
	})
	require.NoError(t, err)
	host, err := os.Hostname()
	require.NoError(t, err)
	dir := t.TempDir()
	path := filepath.Join(dir, host+"@DEFAULT", "dispatch", "offsets.json")
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, data, 0o600))

	file, err := offsetstore.OpenLocalFile(offsetstore.FileOptions{Dir: dir, Group: "dispatch"})
	require.NoError(t, err)
	defer file.Close()
	offset, _, err := file.Load(t.Context(), ours[2])
	require.NoError(t, err)
	assert.EqualValues(t, 42, offset)
}
