package protocol

import (
	"bytes"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/remoting"
)

var someQueue = rocketmq.Queue{Topic: "T", Broker: "b"}

func someRecord(offset int64) Record {
	host := netip.MustParseAddrPort("192.0.2.1:10911")
	return Record{
		QueueOffset: offset, LogOffset: 1000 * offset, BornHost: host, StoreHost: host, Topic: []byte("T"), Body: make([]byte, 1024),
		Properties: []byte("TAGS\x01tag\x02KEYS\x01key\x02UNIQ_KEY\x01id" + strconv.FormatInt(offset, 10) + "\x02CLUSTER\x01c"),
	}
}

func somePull(n int64) (data []byte) {
	for offset := range n {
		rec := someRecord(offset)
		data = rec.Append(data)
	}
	return data
}

func TestRecordsRoundTripWithEitherHostFormAndMagic(t *testing.T) {
	v6 := netip.MustParseAddrPort("[2001:db8::1]:9")
	for flags, change := range map[int32]func(*Record){
		0:                                func(r *Record) { r.Topic = bytes.Repeat([]byte("t"), 200) },
		FlagBornHostV6:                   func(r *Record) { r.BornHost = v6 },
		FlagStoreHostV6:                  func(r *Record) { r.StoreHost = v6 },
		FlagBornHostV6 | FlagStoreHostV6: func(r *Record) { r.BornHost, r.StoreHost = v6, v6 },
	} {
		want := someRecord(3)
		change(&want)
		var got Record
		size, err := got.Decode(want.Append(nil))
		require.NoError(t, err)
		want.SysFlag, want.BodyCRC = flags, BodyCRC(want.Body)
		assert.Equal(t, want, got)
		assert.Equal(t, want.Size(), size)

		id := FromRecord(&got, "", "b").OffsetID()
		assert.Equal(t, id, string(AppendOffsetID(nil, want.StoreHost, 3000)))
		host, offset, err := ParseOffsetID(id)
		require.NoError(t, err)
		assert.True(t, host == want.StoreHost && offset == 3000)
	}
	assert.EqualValues(t, 0x68B7BE43, BodyCRC([]byte("a")))
}

func TestADamagedRecordSparesItsNeighbours(t *testing.T) {
	data := somePull(3)
	second := len(data) / 3
	data[second+84] = 0x7F // the body's length
	msgs, err := DecodeMessages(data, "", someQueue)
	require.NoError(t, err)
	require.Len(t, msgs, 3)
	assert.True(t, msgs[0].Err == nil && msgs[2].Err == nil && msgs[2].ID == "id2")
	assert.Error(t, msgs[1].Err)
	assert.True(t, msgs[1].Queue == someQueue && msgs[1].Offset == 1 && msgs[1].LogOffset == 1000)

	data[second] = 0x7F // the record's size
	msgs, err = DecodeMessages(data, "", someQueue)
	assert.ErrorIs(t, err, ErrBadRecordSize)
	assert.Len(t, msgs, 1)
}

func TestAppendingToAMessageCannotReachItsNeighbour(t *testing.T) {
	data := somePull(2)
	msgs, err := DecodeMessages(data, "", someQueue)
	require.NoError(t, err)
	msgs[0].Keys, msgs[0].Body = append(msgs[0].Keys, "more"), append(msgs[0].Body, "more"...)
	assert.Equal(t, []string{"key"}, msgs[1].Keys)
	assert.Equal(t, somePull(2), data)
}

func TestARetryIsShownUnderItsOwnTopicWithoutItsState(t *testing.T) {
	rec := someRecord(0)
	rec.Topic, rec.Reconsumes = []byte("%RETRY%ns%G"), 2
	rec.Properties = []byte("RETRY_TOPIC\x01ns%T\x02DELAY\x013\x02TRAN_MSG\x01true\x02ORIGIN_MESSAGE_ID\x01first\x02own\x01v\x02empty\x01")
	got := FromRecord(&rec, "ns", "b")
	assert.Equal(t, rocketmq.Message{Topic: "T", Body: rec.Body, Properties: map[string]string{"own": "v"}}, got.Message)
	assert.Equal(t, rocketmq.Queue{Topic: "%RETRY%G", Broker: "b"}, got.Queue)
	assert.Equal(t, 3, got.Attempt)
	assert.Equal(t, "first", got.ID, "it has no id of a producer's")
}

func TestAnInnerBatchIsSplit(t *testing.T) {
	rec := someRecord(10)
	rec.SysFlag = FlagInnerBatch
	rec.Body = Entry{2, []byte("two"), []byte("UNIQ_KEY\x01b\x02")}.Append(Entry{1, []byte("one"), nil}.Append(nil, []byte("UNIQ_KEY\x01a")), nil)
	msgs, err := DecodeMessages(rec.Append(nil), "", someQueue)
	require.NoError(t, err)
	require.Len(t, msgs, 2)
	assert.True(t, msgs[0].ID == "a" && msgs[0].Offset == 10 && string(msgs[0].Body) == "one")
	assert.True(t, msgs[1].ID == "b" && msgs[1].Offset == 11 && msgs[1].Flag == 2)
}

// The tests share one Compressor, so that they also meet coders that were used before.
var compressor Compressor

func TestBodiesUnpackWithinTheirLimitOnly(t *testing.T) {
	alsoLarge := testrun.Size([]Codec{Zstd}, []Codec{Zlib, Zstd, LZ4, Snappy})
	for _, codec := range []Codec{Zlib, Zstd, LZ4, Snappy} {
		sizes := []int{1, 70_000}
		if slices.Contains(alsoLarge, codec) {
			sizes = append(sizes, scratchBytes, scratchBytes+1)
		}
		for _, size := range sizes {
			body := bytes.Repeat([]byte{7}, size)
			packed, err := compressor.Pack(codec, []byte("prefix"), body)
			require.NoError(t, err)
			packed = bytes.TrimPrefix(packed, []byte("prefix"))
			got, err := compressor.Unpack(codec, packed, size)
			require.NoError(t, err)
			require.True(t, bytes.Equal(body, got), "codec %d, %d bytes", codec, size)
			if size > 70_000 {
				continue
			}
			_, err = compressor.Unpack(codec, packed, size-1)
			require.ErrorIs(t, err, rocketmq.ErrTooLarge)
			for cut := range len(packed) {
				if got, err := compressor.Unpack(codec, packed[:cut], size); err == nil {
					require.True(t, bytes.Equal(body, got), "codec %d passed off %d of %d bytes as whole", codec, len(got), size)
				}
			}
		}
	}
	_, err := compressor.Unpack(CodecOf(FlagCompressed|5<<8), []byte("x"), 10)
	assert.ErrorIs(t, err, rocketmq.ErrUnsupported)
	assert.Equal(t, Zlib, CodecOf(FlagCompressed))
}

func TestHeadersNameTheFieldAtFault(t *testing.T) {
	var h PullResponse
	err := DecodeFields(remoting.Fields{{Key: "maxOffset", Value: "9"}}, &h)
	assert.ErrorIs(t, err, ErrMissingField)
	assert.ErrorContains(t, err, "nextBeginOffset")
	assert.EqualValues(t, 9, h.MaxOffset)
	assert.ErrorContains(t, DecodeFields(remoting.Fields{{Key: "queueId", Value: "4294967296"}}, &QueueRequest{}), "queueId")
}

func TestSignatureMatchesAKnownValue(t *testing.T) {
	req := NewCommand(ReqMaxOffset, &QueueRequest{Topic: "T"}, []byte("hi"))
	signed := Signed(req, rocketmq.Credentials{AccessKey: "ak", SecretKey: "sk", SecurityToken: "tok"})
	assert.Equal(t, "srAJOhrdWBQ2pOLccI73pGXiclk=", signed.Fields.Get(FieldSignature))
	twice := append(remoting.Fields{{Key: "topic", Value: "earlier"}}, signed.Fields...)
	assert.Equal(t, signed.Fields.Get(FieldSignature), Signature(twice, req.Body, "sk"))
	assert.Equal(t, remoting.Field{}, req.Fields[:3][2], "the original's spare room is untouched")
}

func TestJavaHashAndOrderGoByUTF16(t *testing.T) {
	for text, hash := range map[string]int32{"": 0, "TagA": 2598919, "order-created": -392709271, "订单": 1129459, "😀": 1772899} {
		assert.Equal(t, hash, JavaHash(text), text)
	}
	ascending := []string{"", "c1", "c10", "c2", "订", "😀", "😁", "\uFF21"}
	for i, text := range ascending[1:] {
		assert.Negative(t, CompareJava(ascending[i], text))
		assert.Positive(t, CompareJava(text, ascending[i]))
	}
}

func TestNamespacesStayBehindTheRetryPrefix(t *testing.T) {
	const ns = Namespace("ns")
	for plain, wire := range map[string]string{
		"T": "ns%T", "nsT": "ns%nsT", "a%b": "ns%a%b", "%RETRY%G": "%RETRY%ns%G", "%DLQ%G": "%DLQ%ns%G", "TBW102": "TBW102", "rmq_sys_x": "rmq_sys_x",
	} {
		assert.Equal(t, wire, ns.Wrap(plain))
		assert.Equal(t, wire, ns.Wrap(wire))
		assert.Equal(t, plain, ns.Strip(wire))
	}
	assert.ErrorIs(t, ns.CheckGroup("Group", strings.Repeat("g", 118)), rocketmq.ErrInvalid)
	assert.NoError(t, ns.CheckGroup("Group", strings.Repeat("g", 117)))
}

func TestIDsAreDistinctAndCarryTheTimeOfMonth(t *testing.T) {
	host, now := netip.MustParseAddr("192.0.2.1"), time.Date(2026, 3, 1, 0, 0, 1, 0, time.UTC)
	a, b, seen := NewIDSource(host), NewIDSource(host), map[string]bool{}
	for range 1000 {
		seen[a.Next(now)], seen[b.Next(now)] = true, true
	}
	assert.Len(t, seen, 2000)
	assert.Regexp(t, `^C0000201[0-9A-F]{12}000003E8[0-9A-F]{4}$`, a.Next(now.AddDate(0, 1, 0)))
}

func TestASendThatWaitedRepeatsNoIDAfterTheCounterWraps(t *testing.T) {
	ids, began := NewIDSource(netip.IPv4Unspecified()), time.Now().Add(-time.Second)
	first := ids.Next(began)
	for range 1<<16 - 1 {
		ids.Next(began.Add(time.Millisecond))
	}
	assert.NotEqual(t, first, ids.Next(began))
}

func TestAllocationsOfTheCodec(t *testing.T) {
	pull, msg := somePull(32), &rocketmq.Message{Tag: "tag", Keys: []string{"key"}, Properties: map[string]string{"k": "v"}}
	buffer, ids, rec := make([]byte, 0, 4096), NewIDSource(netip.IPv4Unspecified()), someRecord(0)
	for name, c := range map[string]struct {
		most float64
		f    func()
	}{
		"decode a pull of 32": {3, func() { _, _ = DecodeMessages(pull, "", someQueue) }},
		"encode properties":   {0, func() { _, _ = AppendMessageProperties(buffer, msg) }},
		"encode an entry":     {0, func() { Entry{Body: rec.Body, Properties: rec.Properties}.Append(buffer, nil) }},
		"encode a record":     {0, func() { rec.Append(buffer) }},
		"make an id":          {1, func() { ids.Next(time.Now()) }},
	} {
		assert.LessOrEqual(t, testing.AllocsPerRun(20, c.f), c.most, name)
	}
}

func BenchmarkDecodePullOf32(b *testing.B) {
	pull := somePull(32)
	b.ReportAllocs()
	for b.Loop() {
		_, _ = DecodeMessages(pull, "", someQueue)
	}
}

func BenchmarkEncodeEntry(b *testing.B) {
	msg := &rocketmq.Message{Tag: "tag", Keys: []string{"key"}, Body: make([]byte, 1024)}
	props, buffer := make([]byte, 0, 256), make([]byte, 0, 2048)
	b.ReportAllocs()
	for b.Loop() {
		props, _ := AppendMessageProperties(props, msg)
		Entry{Body: msg.Body, Properties: props}.Append(buffer, nil)
	}
}

func FuzzStoredMessages(f *testing.F) {
	for _, codec := range []Codec{Plain, Zlib, Zstd, LZ4, Snappy} {
		rec := someRecord(1)
		rec.Body, _ = compressor.Pack(codec, nil, []byte("hello hello hello"))
		if rec.SysFlag = codec.SysFlag(); codec == Snappy {
			rec.Properties = AppendProperty(nil, PropCodec, SnappyMark)
		}
		f.Add(rec.Append(nil))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		msgs, _ := DecodeMessages(data, "ns", someQueue)
		for i := range msgs {
			packed := msgs[i].Codec != Plain
			if msgs[i].Unpack(&compressor, 1<<16) == nil && packed && len(msgs[i].Body) > 1<<16 {
				t.Fatalf("unpacked to %d bytes", len(msgs[i].Body))
			}
		}
		var first, again Record
		if _, err := first.Decode(data); err == nil && len(first.Properties) <= MaxPropertiesBytes {
			_, err = again.Decode(first.Append(nil))
			require.NoError(t, err)
			again.BodyCRC = first.BodyCRC
			require.Equal(t, first, again)
		}
	})
}

func FuzzBatchBody(f *testing.F) {
	f.Add(Entry{1, []byte("one"), []byte("k\x01v\x02")}.Append(Entry{Body: []byte("x")}.Append(nil, nil), nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := DecodeBatch(data)
		if err != nil {
			return
		}
		var encoded []byte
		for _, e := range entries {
			encoded = e.Append(encoded, nil)
		}
		again, err := DecodeBatch(encoded)
		require.NoError(t, err)
		require.Len(t, encoded, len(data))
		require.Equal(t, entries, again)
	})
}
