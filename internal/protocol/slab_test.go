package protocol

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
)

func TestASlabKeepsNothingOfItsEarlierMessages(t *testing.T) {
	var reused Slab
	for _, properties := range []string{
		"TAGS\x01tag\x02KEYS\x01a b\x02__SHARDINGKEY\x01key\x02UNIQ_KEY\x01id\x02first\x011\x02",
		"KEYS\x01c\x02second\x012\x02",
		"",
	} {
		rec := Record{Body: []byte("body"), Topic: []byte("t"), Properties: []byte(properties)}
		data := rec.Append(rec.Append(nil))
		want, err := DecodeMessages(data, "", rocketmq.Queue{Topic: "t"})
		require.NoError(t, err)
		got, err := reused.Decode(data, "", rocketmq.Queue{Topic: "t"})
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}
