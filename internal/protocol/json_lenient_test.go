package protocol

import (
	"encoding/json"
	"strings"
	"testing"

	jsoniter "github.com/json-iterator/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
)

// sample has a field of each kind that the bodies use.
type sample struct {
	Int      int32             `json:"int"`
	Long     int64             `json:"long"`
	Optional *int64            `json:"optional"`
	Float    float64           `json:"float"`
	Flag     bool              `json:"flag"`
	Text     string            `json:"someText"`
	Model    string            `json:"messageModel"`
	List     []string          `json:"list"`
	Codes    []TagCode         `json:"codes"`
	Map      map[string]string `json:"map"`
	Queue    MessageQueue      `json:"queue"`
	Queues   []MessageQueue    `json:"queues"`
}

// The results are those of fastjson 1.2.69 or fastjson2 2.0.63, which RocketMQ 4.9.7 and 5.5.1 use.
func TestBodiesAreReadAsRocketMQReadsThem(t *testing.T) {
	seven := int64(7)
	for members, want := range map[string]sample{
		`"int":"-7"`:                        {Int: -7},
		`"int":-1.9`:                        {Int: -1},
		`"int":"1.5e2"`:                     {Int: 150},
		`"int":"1,000"`:                     {Int: 1000},
		`"int":true,"long":false`:           {Int: 1},
		`"int":[ "7" ]`:                     {Int: 7},
		`"int":"","long":"null","flag":""`:  {},
		`"int":+007,"long":-9L,"float":00D`: {Int: 7, Long: -9},
		`"long":"9223372036854775807"`:      {Long: 1<<63 - 1},
		`"long":9007199254740993.5`:         {Long: 1<<53 + 1},
		`"optional":"7"`:                    {Optional: &seven},
		`"float":" 1.5 "`:                   {Float: 1.5},
		`"flag":1`:                          {Flag: true},
		`"flag":"True"`:                     {Flag: true},
		`"flag":2`:                          {},
		`"isFlag":true,"some_text":"a"`:     {Flag: true, Text: "a"},
		`"someText": 1.50`:                  {Text: "1.50"},
		`"someText":{"a":[1]}`:              {Text: `{"a":[1]}`},
		`someText:'a"\'\x41//'`:             {Text: `a"'A//`},
		"\"someText\":\"a\nb\"":             {Text: "a\nb"},
		`"messageModel": 0`:                 {Model: Broadcasting},
		`"messageModel":"1"`:                {Model: Clustering},
		`"messageModel":"clustering"`:       {Model: Clustering},
		`"messageModel":null`:               {},
		`"list":[1,true,"a",]`:              {List: []string{"1", "true", "a"}},
		`"codes":["97",98]`:                 {Codes: []TagCode{97, 98}},
		`"list":"a"`:                        {List: []string{"a"}},
		`"list":Set["a"]`:                   {List: []string{"a"}},
		`"list":"","map":"","queue":[]`:     {},
		`"map":{"a":1,2:false}`:             {Map: map[string]string{"a": "1", "2": "false"}},
		`"map":[{"a":1}]`:                   {Map: map[string]string{"a": "1"}},
		`"queues":{"queueId":"3"}`:          {Queues: []MessageQueue{{ID: 3}}},
		",/* } */\"int\":1,,// }\n":         {Int: 1},
	} {
		got, err := Unmarshal[sample]([]byte("{" + members + "}"))
		if assert.NoError(t, err, members) {
			assert.Equal(t, want, got, members)
		}
	}
}

func TestWhatRocketMQRefusesIsRefused(t *testing.T) {
	for _, body := range []string{
		`{"int":"x"}`, `{"int":" 1 "}`, `{"int":"4294967297"}`, `{"int":1 2}`, `{"int":[1,2]}`, `{"int":}`,
		`{"long":9223372036854775808}`, `{"long":"1e30"}`, `{"long":"NaN"}`, `{"float":"Inf"}`, `{"flag":"2"}`, `{"flag":{}}`,
		`{"messageModel":3}`, `{"messageModel":-1}`, `{"messageModel":[1]}`, `{"queue":1}`, `{"map":"a"}`,
		`{"someText":"\q"}`, `{"someText":word}`, `{"someText":'cut}`, `{"int":1/* cut}`, `{}x`, `[]`, `""`, `[{"int":1}]`,
	} {
		_, err := Unmarshal[sample]([]byte(body))
		assert.Error(t, err, body)
	}
}

func TestLeniencyReachesIntoTheDialect(t *testing.T) {
	route, err := Unmarshal[TopicRoute]([]byte("\ufeff" + `{"brokerDatas":[{"brokerAddrs":{0:"h:1",-1:"h:2",10:"h:3"},"brokerName":7}],"queueDatas":[{"perm":"6"}]}`))
	require.NoError(t, err)
	assert.Equal(t, []BrokerData{{Name: "7", Addrs: BrokerAddrs{0: "h:1", -1: "h:2", 10: "h:3"}}}, route.Brokers)
	assert.Equal(t, []QueueData{{Perm: 6}}, route.Queues)

	for _, body := range []string{
		`{"offsetTable":{{"brokerName":"b","queueId":"1","topic":"T"}:"12"}}`,
		`{'offsetTable':{{'brokerName':'b','queueId':1,'topic':'T'}:12,}}`,
		`{"offsetTable":[{"brokerName":"b","offset":"12","queueId":"1","topic":"T"}]}`,
		`{"offsetTable":[{"brokerName":"b","offset":12,"queueId":1,"topic":"T"}]}`,
	} {
		offsets, err := DecodeResetOffsets([]byte(body))
		require.NoError(t, err, body)
		assert.Equal(t, QueueMap[int64]{{"T", "b", 1}: 12}, offsets, body)
	}

	group, err := Unmarshal[Connections]([]byte(`{"connectionSet":[{"language":1,"version":"63"}],"messageModel":0}`))
	require.NoError(t, err)
	assert.Equal(t, Connections{Connections: []Connection{{Language: "CPP", Version: 63}}, Model: Broadcasting}, group)
}

func TestAbsentAndBlankFieldsKeepTheirDefaults(t *testing.T) {
	got, err := UnmarshalOver(sample{Int: 1, Long: 2, Flag: true}, []byte(`{"long":"","flag":"false"}`))
	require.NoError(t, err)
	assert.Equal(t, sample{Int: 1, Long: 2}, got)
}

func TestLooseSyntaxCannotHideNesting(t *testing.T) {
	// To a reader that does not know single quotes, the brackets are inside a string.
	body := `{'a':'"','b':` + strings.Repeat("[", 1000) + strings.Repeat("]", 1000) + `,'c':'"'}`
	_, err := Unmarshal[sample]([]byte(body))
	assert.ErrorIs(t, err, rocketmq.ErrTooLarge)
}

func TestStrictReadersStayStrict(t *testing.T) {
	body := []byte(`{"int":"1"}`)
	_, err := Unmarshal[sample](body)
	require.NoError(t, err)
	_, err = UnmarshalStrict[sample](body)
	assert.Error(t, err)
	assert.Error(t, jsoniter.Unmarshal(body, new(sample)), "the host's jsoniter")
	assert.Error(t, jsoniter.Config{SortMapKeys: true}.Froze().Unmarshal(body, new(sample)), "the host's jsoniter, with our settings")
}

func FuzzLenientJSON(f *testing.F) {
	f.Add([]byte(`{"int":1,"long":-2,"float":1e3,"flag":true,"someText":"\u0041\n","list":["a"],"map":{"a":"b"},"queues":[{"queueId":1}]}`))
	f.Add([]byte(`{int:'1,0',/**/"long":[+01L],"flag":"Y","someText":{1:2},"messageModel":0,"list":Set[1,],"queue":[{}],}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = Unmarshal[sample](data)
		want, err := UnmarshalStrict[sample](data)
		if err != nil || !json.Valid(data) {
			return
		}
		got, err := decode(lenientAPI, sample{}, standardSyntax(data))
		require.NoError(t, err)
		require.Equal(t, want, got, "the lenient reading of a well-formed body is the strict one")
	})
}

func TestATagCodeMayBeWrittenWithoutItsSign(t *testing.T) {
	sub, err := Unmarshal[Subscription]([]byte(`{"codeSet":[-1, 4294967295, "4294967295", "7"]}`))
	require.NoError(t, err)
	assert.Equal(t, []TagCode{-1, -1, -1, 7}, sub.Codes)
}
