package protocol_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// A recording is a frame of real RocketMQ's, and what its Java decoders read from it.
// internal/test/interop/cmd/record writes them.
type recording struct {
	Name        string
	RequestCode int32
	Frame       []byte
	Java        struct {
		Code, Opaque                 int32
		Binary, Response, Oneway     bool
		Language, Remark, BodySHA256 string
		Version                      int
		Fields                       map[string]string
		Stored                       []javaStored
		Sent                         []javaSent
		JSON                         json.RawMessage
	}
}

type javaStored struct {
	Topic, Tag, ID, OffsetID, BodySHA256 string
	Keys                                 []string
	Properties, System                   map[string]string
	Flag, SysFlag                        int32
	ReconsumeTimes                       int
	Queue                                rocketmq.Queue
	Offset, LogOffset                    int64
	BornAt, StoredAt                     time.Time
	BornHost, StoreHost                  netip.AddrPort
}

type javaSent struct {
	Flag       int32
	Properties map[string]string
	BodySHA256 string
}

// eachRecording runs check on the frames that want picks, of which every file must have some.
func eachRecording(t *testing.T, want func(*recording) bool, check func(*testing.T, *recording, *remoting.Command)) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/*.jsonl")
	require.NoError(t, err)
	require.Len(t, paths, 4)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		picked := 0
		for line := range bytes.Lines(text) {
			var r recording
			require.NoError(t, json.Unmarshal(line, &r))
			if want(&r) {
				picked++
				t.Run(filepath.Base(path)+"/"+r.Name, func(t *testing.T) {
					var cmd remoting.Command
					require.NoError(t, cmd.UnmarshalBinary(r.Frame))
					check(t, &r, &cmd)
				})
			}
		}
		assert.NotZero(t, picked, path)
	}
}

func sha256Hex(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// fieldMap leaves out empty values, which a binary header cannot tell from absent ones.
func fieldMap(fields remoting.Fields) map[string]string {
	m := map[string]string{}
	for _, f := range fields {
		if f.Value != "" {
			m[f.Key] = f.Value
		}
	}
	return m
}

func TestRecordedFramesDecodeAsInJava(t *testing.T) {
	eachRecording(t, func(*recording) bool { return true }, func(t *testing.T, r *recording, cmd *remoting.Command) {
		want, got := r.Java, r.Java
		want.Fields = map[string]string{}
		maps.Copy(want.Fields, r.Java.Fields)
		maps.DeleteFunc(want.Fields, func(_, value string) bool { return value == "" })
		got.Code, got.Opaque, got.Language, got.Version = cmd.Code, cmd.Opaque, cmd.Language, cmd.Version
		got.Binary, got.Response, got.Oneway = cmd.Encoding == remoting.Binary, cmd.Response, cmd.Oneway
		got.Remark, got.Fields, got.BodySHA256 = cmd.Remark, fieldMap(cmd.Fields), sha256Hex(cmd.Body)
		assert.Equal(t, want, got)

		if cmd.Encoding == remoting.Binary && len(got.Fields) == len(cmd.Fields) {
			again, err := cmd.AppendBinary(nil)
			require.NoError(t, err)
			assert.Equal(t, r.Frame, again)
		}
	})
}

func TestRecordedStoredMessagesDecodeAsInJava(t *testing.T) {
	eachRecording(t, func(r *recording) bool { return r.Java.Stored != nil }, func(t *testing.T, r *recording, cmd *remoting.Command) {
		msgs, err := protocol.DecodeMessages(cmd.Body, "", rocketmq.Queue{})
		require.NoError(t, err)
		require.Len(t, msgs, len(r.Java.Stored))
		rest := cmd.Body
		for i, want := range r.Java.Stored {
			var rec protocol.Record
			size, err := rec.Decode(rest)
			require.NoError(t, err)
			assert.Equal(t, rest[:size], rec.Append(nil), "encoded again")
			rest = rest[size:]

			m := &msgs[i]
			require.NoError(t, m.Unpack(new(protocol.Compressor), 1<<20))
			got := javaStored{
				Topic: m.Queue.Topic, Tag: m.Tag, ID: m.ID, OffsetID: m.OffsetID(), BodySHA256: sha256Hex(m.Body), Keys: m.Keys,
				Properties: map[string]string{}, System: map[string]string{},
				Flag: m.Flag, SysFlag: rec.SysFlag, ReconsumeTimes: m.Attempt - 1, Queue: m.Queue, Offset: m.Offset, LogOffset: m.LogOffset,
				BornAt: m.BornAt.UTC(), StoredAt: m.StoredAt.UTC(), BornHost: m.BornHost, StoreHost: m.StoreHost,
			}
			maps.Copy(got.Properties, m.Properties)
			// We reserve more names than Java does.
			maps.Copy(want.System, want.Properties)
			maps.DeleteFunc(want.Properties, func(name, _ string) bool { return protocol.IsReserved(name) })
			maps.Insert(got.System, protocol.Properties(string(m.System)))
			// 5.x clears the bit once it has unpacked the body.
			want.SysFlag |= got.SysFlag & protocol.FlagCompressed
			assert.Equal(t, want, got)
		}
	})
}

func TestRecordedSendsDecodeAsInJava(t *testing.T) {
	eachRecording(t, func(r *recording) bool { return r.Java.Sent != nil }, func(t *testing.T, r *recording, cmd *remoting.Command) {
		var h protocol.SendRequest
		require.NoError(t, protocol.DecodeFields(cmd.Fields, &h))
		entries := []protocol.Entry{{Flag: h.Flag, Body: cmd.Body, Properties: []byte(h.Properties)}}
		var err error
		if h.Batch {
			entries, err = protocol.DecodeBatch(cmd.Body)
			var again []byte
			for _, e := range entries {
				again = e.Append(again, nil)
			}
			assert.Equal(t, cmd.Body, again)
		} else if codec := protocol.CodecOf(h.SysFlag); codec != protocol.Plain {
			entries[0].Body, err = new(protocol.Compressor).Unpack(codec, cmd.Body, 1<<20)
		}
		require.NoError(t, err)
		var got []javaSent
		for _, e := range entries {
			got = append(got, javaSent{e.Flag, maps.Collect(protocol.Properties(string(e.Properties))), sha256Hex(e.Body)})
		}
		assert.Equal(t, r.Java.Sent, got)
	})
}

// typedHeader returns our type for a recording's header, or nil.
func typedHeader(r *recording) protocol.Header {
	if r.Java.Response && r.Java.Code != protocol.Success {
		return nil
	}
	pair := map[int32][2]protocol.Header{
		protocol.ReqSend:              {new(protocol.SendRequest), new(protocol.SendResponse)},
		protocol.ReqSendBatch:         {new(protocol.SendRequest), new(protocol.SendResponse)},
		protocol.ReqPull:              {new(protocol.PullRequest), new(protocol.PullResponse)},
		protocol.ReqQueryMessage:      {new(protocol.QueryMessageRequest), new(protocol.QueryMessageResponse)},
		protocol.ReqQueryOffset:       {new(protocol.QueryOffsetRequest), new(protocol.OffsetResponse)},
		protocol.ReqUpdateOffset:      {new(protocol.UpdateOffsetRequest)},
		protocol.ReqMaxOffset:         {new(protocol.QueueRequest), new(protocol.OffsetResponse)},
		protocol.ReqMinOffset:         {new(protocol.QueueRequest), new(protocol.OffsetResponse)},
		protocol.ReqUnregister:        {new(protocol.UnregisterRequest)},
		protocol.ReqSendBack:          {new(protocol.SendBackRequest)},
		protocol.ReqEndTransaction:    {new(protocol.EndTransactionRequest)},
		protocol.ReqCheckTransaction:  {new(protocol.CheckTransactionRequest)},
		protocol.ReqConsumerList:      {new(protocol.GroupRequest)},
		protocol.ReqMembersChanged:    {new(protocol.GroupRequest)},
		protocol.ReqConsumerConns:     {new(protocol.GroupRequest)},
		protocol.ReqConsumeStats:      {new(protocol.GroupRequest)},
		protocol.ReqRoute:             {new(protocol.TopicRequest)},
		protocol.ReqTopicStats:        {new(protocol.TopicRequest)},
		protocol.ReqResetOffset:       {new(protocol.ResetOffsetRequest)},
		protocol.ReqResetClientOffset: {new(protocol.ResetOffsetRequest)},
	}[r.RequestCode]
	if r.Java.Response {
		return pair[1]
	}
	return pair[0]
}

func TestRecordedHeadersSurviveOurTypes(t *testing.T) {
	unused := strings.Fields("ReqT committed indexType maxMsgBytes")
	eachRecording(t, func(r *recording) bool { return typedHeader(r) != nil }, func(t *testing.T, r *recording, cmd *remoting.Command) {
		h := typedHeader(r)
		require.NoError(t, protocol.DecodeFields(cmd.Fields, h))
		got := fieldMap(protocol.AppendFields(nil, h))
		for key, value := range got {
			assert.Equal(t, r.Java.Fields[key], value, key)
		}
		for key, value := range r.Java.Fields {
			if value != "" && value != "0" && value != "false" && !slices.Contains(unused, key) {
				assert.Contains(t, got, key)
			}
		}
	})
}

func throughType[T any](body []byte) ([]byte, error) {
	value, err := protocol.Unmarshal[T](body)
	return protocol.MarshalStandard(value), err
}

// typedBodies holds, for a request code, the types of the request's body and of the response's.
var typedBodies = map[int32][2]func([]byte) ([]byte, error){
	protocol.ReqRoute:             {1: throughType[protocol.TopicRoute]},
	protocol.ReqClusterInfo:       {1: throughType[protocol.ClusterInfo]},
	protocol.ReqRuntimeInfo:       {1: throughType[protocol.Table]},
	protocol.ReqHeartbeat:         {throughType[protocol.Heartbeat]},
	protocol.ReqCheckClientConfig: {throughType[protocol.CheckClientConfig]},
	protocol.ReqConsumerList:      {1: throughType[protocol.ConsumerList]},
	protocol.ReqLock:              {throughType[protocol.LockRequest], throughType[protocol.LockResponse]},
	protocol.ReqUnlock:            {throughType[protocol.LockRequest]},
	protocol.ReqTopicStats:        {1: throughType[protocol.TopicStats]},
	protocol.ReqTopicConfig:       {1: throughType[protocol.TopicConfig]},
	protocol.ReqConsumeStats:      {1: throughType[protocol.ConsumeStats]},
	protocol.ReqConsumerConns:     {1: throughType[protocol.Connections]},
	protocol.ReqResetOffset:       {1: throughType[protocol.OffsetTable]},
	protocol.ReqResetClientOffset: {throughType[protocol.OffsetTable]},
}

// leaves flattens JSON into its paths and their values, without those that are zero, false or empty.
func leaves(t *testing.T, path string, text json.RawMessage, into map[string]string) map[string]string {
	var (
		object map[string]json.RawMessage
		list   []json.RawMessage
		word   string
		number float64
	)
	switch {
	case json.Unmarshal(text, &object) == nil:
		for key, value := range object {
			leaves(t, path+"/"+key, value, into)
		}
	case json.Unmarshal(text, &list) == nil:
		for i, value := range list {
			leaves(t, fmt.Sprint(path, "/", i), value, into)
		}
	case json.Unmarshal(text, &word) == nil:
		into[path] = word
	case json.Unmarshal(text, &number) == nil:
		into[path] = fmt.Sprint(number)
	default:
		require.Contains(t, []string{"true", "false"}, string(text))
		into[path] = string(text)
	}
	if slices.Contains([]string{"", "0", "false"}, into[path]) {
		delete(into, path)
	}
	return into
}

func TestRecordedBodiesSurviveOurTypes(t *testing.T) {
	eachRecording(t, func(r *recording) bool { return r.Java.JSON != nil }, func(t *testing.T, r *recording, cmd *remoting.Command) {
		through := typedBodies[r.RequestCode][0]
		if cmd.Response {
			through = typedBodies[r.RequestCode][1]
		}
		require.NotNil(t, through, "no type for this body")
		got, err := through(cmd.Body)
		require.NoError(t, err)
		want := leaves(t, "", r.Java.JSON, map[string]string{})
		assert.Equal(t, want, leaves(t, "", got, map[string]string{}))
	})
}
