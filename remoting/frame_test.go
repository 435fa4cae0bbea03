package remoting

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func rawFrame(encoding byte, header string) []byte {
	b := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)))
	b = binary.BigEndian.AppendUint32(b, uint32(encoding)<<24|uint32(len(header)))
	return append(b, header...)
}

func mustEncode(t testing.TB, c *Command) []byte {
	frame, err := c.AppendBinary(nil)
	require.NoError(t, err)
	return frame
}

func mustDecode(t testing.TB, frame []byte) *Command {
	c := &Command{Remark: "stale", Body: []byte("stale")}
	require.NoError(t, c.UnmarshalBinary(frame))
	return c
}

// sendRequest is shaped like a producer's.
func sendRequest(e Encoding) *Command {
	c := &Command{Code: 310, Encoding: e, Language: "GO", Version: 479, Opaque: 7, Body: bytes.Repeat([]byte("x"), 1024)}
	for i, v := range []string{"group", "orders", "TBW102", "4", "3", "0", "1700000000000", "0", "TAGS\x01paid\x02KEYS\x01order-1", "0", "false", "false", "broker-a"} {
		c.Fields = append(c.Fields, Field{string(rune('a' + i)), v})
	}
	return c
}

func TestWireLayout(t *testing.T) {
	c := &Command{Code: 105, Opaque: 1, Fields: Fields{{"topic", "T"}}}
	assert.Equal(t, strings.ReplaceAll("00000025 01000021 0069 09 01df 00000001 00000000 00000000 0000000c 0005 746f706963 00000001 54", " ", ""),
		hex.EncodeToString(mustEncode(t, c)))
	c.Encoding = JSON
	assert.Equal(t, rawFrame(wireJSON, `{"code":105,"extFields":{"topic":"T"},"flag":0,"language":"GO","opaque":1,"version":479}`), mustEncode(t, c))
}

func TestCommandsSurviveBothEncodings(t *testing.T) {
	const hostile = "\",\"code\":9,\\ \x00\x01\x1f 消息 😀 {["
	for _, e := range []Encoding{Binary, JSON} {
		for _, c := range []*Command{
			sendRequest(e),
			{Encoding: e, Code: -1, Language: "JAVA", Version: 409, Opaque: math.MinInt32, Response: true, Remark: hostile},
			{Encoding: e, Language: "NODE_JS", Version: 1, Opaque: math.MaxInt32, Oneway: true, Fields: Fields{{hostile, strings.Repeat(hostile, 200)}}},
		} {
			frame, err := c.AppendBinary([]byte("kept"))
			require.NoError(t, err)
			require.Equal(t, "kept", string(frame[:4]))
			if e == JSON && c.Body == nil {
				assert.True(t, json.Valid(frame[4+prefixLen:]))
			}
			got := mustDecode(t, frame[4:])
			clear(frame)
			assert.Equal(t, c, got)
		}
	}
}

func TestWhatOutgrowsTheBinaryHeaderGoesAsJSON(t *testing.T) {
	for _, c := range []*Command{
		{Code: 200050, Version: 1},
		{Version: 1 << 15},
		{Version: 1, Fields: Fields{{strings.Repeat("k", 1<<15), "v"}}},
	} {
		got := mustDecode(t, mustEncode(t, c))
		c.Encoding, c.Language = JSON, "GO"
		assert.Equal(t, c, got)
	}
}

func TestBinaryHeaderLeavesOutEmptyValues(t *testing.T) {
	got := mustDecode(t, mustEncode(t, &Command{Language: "COBOL", Fields: Fields{{"a", ""}, {"b", "1"}}}))
	assert.Equal(t, Fields{{"b", "1"}}, got.Fields)
	assert.Equal(t, "OTHER", got.Language)
}

func TestHeaderTooLongForItsLengthIsRefused(t *testing.T) {
	out, err := (&Command{Remark: strings.Repeat("r", maxHeaderLen)}).AppendBinary([]byte("kept"))
	assert.ErrorIs(t, err, ErrFrameTooLarge)
	assert.Equal(t, "kept", string(out))
}

func TestJSONHeaderIsReadAsTolerantlyAsFastjson(t *testing.T) {
	got := mustDecode(t, rawFrame(wireJSON, ` { "code": "17", "language": 0, "remark": null, "flag": 1, "opaque": -3, "later": [{"x": 1}],
		"extFields": {"n": -12, "f": 1.50, "b": true, "gone": null, "s": "\u6d88\/", "o": {"k":[1]}}, "serializeTypeCurrentRPC": "JSON" } `))
	assert.Equal(t, &Command{
		Code: 17, Language: "JAVA", Response: true, Opaque: -3, Encoding: JSON,
		Fields: Fields{{"n", "-12"}, {"f", "1.50"}, {"b", "true"}, {"s", "消/"}, {"o", `{"k":[1]}`}},
	}, got)
}

func TestJSONHeaderNestingIsLimitedTo100(t *testing.T) {
	nest := func(depth int) []byte {
		return rawFrame(wireJSON, `{"y":"\"[[","z":[],"x":`+strings.Repeat("[", depth-1)+strings.Repeat("]", depth-1)+"}")
	}
	mustDecode(t, nest(100))
	assert.ErrorContains(t, new(Command).UnmarshalBinary(nest(101)), "nested deeper than 100")
}

func TestMalformedFramesAreRefused(t *testing.T) {
	fixed := strings.Repeat("\x00", fixedLen)
	frames := map[string][]byte{
		"no prefix":          {0, 0, 0, 0},
		"header past end":    {0, 0, 0, 4, 1, 0, 0, 1},
		"bytes after":        append(rawFrame(wireJSON, "{}"), 0),
		"unknown encoding":   rawFrame(2, "{}"),
		"negative remark":    rawFrame(wireBinary, fixed+"\xff\xff\xff\xff\x00\x00\x00\x00"),
		"key past end":       rawFrame(wireBinary, fixed+"\x00\x00\x00\x00\x00\x00\x00\x03\x00\x09k"),
		"value past end":     rawFrame(wireBinary, fixed+"\x00\x00\x00\x00\x00\x00\x00\x07\x00\x01k\x00\x00\x00\x01"),
		"not an object":      rawFrame(wireJSON, "null"),
		"text after":         rawFrame(wireJSON, "{} x"),
		"code not a number":  rawFrame(wireJSON, `{"code":"x"}`),
		"opaque too large":   rawFrame(wireJSON, `{"opaque":2147483648}`),
		"fields not a table": rawFrame(wireJSON, `{"extFields":[1]}`),
	}
	for name, frame := range frames {
		assert.ErrorIs(t, new(Command).UnmarshalBinary(frame), errMalformed, name)
	}
	for _, e := range []Encoding{Binary, JSON} {
		c := sendRequest(e)
		c.Body = nil
		whole := mustEncode(t, c)
		for end := prefixLen; end < len(whole); end++ {
			err := new(Command).UnmarshalBinary(rawFrame(whole[4], string(whole[prefixLen:end])))
			require.ErrorIs(t, err, errMalformed, "%q", whole[:end])
			require.NotErrorIs(t, err, io.EOF)
		}
	}
}

// decodeStream feeds a decoder in pieces of one size.
func decodeStream(stream []byte, piece int) (cmds []*Command, err error) {
	d := decoder{limit: defaultMaxFrameBytes}
	for len(stream) > 0 {
		n := min(piece, len(stream))
		for p := stream[:n]; ; {
			var cmd *Command
			if cmd, p, err = d.next(p); err != nil {
				return cmds, err
			} else if cmd == nil {
				break
			}
			cmds = append(cmds, cmd)
		}
		stream = stream[n:]
	}
	return cmds, nil
}

func TestStreamMayBeCutAnywhere(t *testing.T) {
	want := []*Command{sendRequest(Binary), {Language: "GO", Version: 1}, sendRequest(JSON), {Language: "GO", Version: 2}}
	var stream []byte
	for _, c := range want {
		stream = append(stream, mustEncode(t, c)...)
	}
	for piece := 1; piece <= len(stream); piece += 1 + piece/50 {
		got, err := decodeStream(stream, piece)
		require.NoError(t, err)
		require.Equal(t, want, got, "pieces of %d", piece)
	}
}

func TestClaimedLengthAloneAllocatesLittle(t *testing.T) {
	frame := mustEncode(t, &Command{})
	binary.BigEndian.PutUint32(frame, defaultMaxFrameBytes-4)
	d := decoder{limit: defaultMaxFrameBytes}
	_, _, err := d.next(append(frame, 1))
	require.NoError(t, err)
	assert.LessOrEqual(t, cap(d.cmd.Body), 1<<20)

	d = decoder{limit: defaultMaxFrameBytes}
	_, _, err = d.next([]byte{0, 0xff, 0xff, 0xfc, 0, 0xff, 0xff, 0, '{'})
	require.NoError(t, err)
	assert.Less(t, cap(d.head), 100, "nor does a claimed header")
}

func TestCodecAllocations(t *testing.T) {
	// A JSON header costs one more for each key and value that is longer than a byte.
	for e, most := range map[Encoding]float64{Binary: 3, JSON: 20} {
		c := sendRequest(e)
		frame := mustEncode(t, c)
		var err error
		assert.Zero(t, testing.AllocsPerRun(200, func() { frame, err = c.AppendBinary(frame[:0]) }))
		require.NoError(t, err)
		assert.LessOrEqual(t, testing.AllocsPerRun(200, func() { err = c.UnmarshalBinary(frame) }), most)
		require.NoError(t, err)
	}
}

func FuzzFrames(f *testing.F) {
	small := &Command{Code: 1, Fields: Fields{{"k", "v"}}, Body: []byte("body")}
	f.Add(append(mustEncode(f, small), rawFrame(wireJSON, `{"code":2}`)...), uint8(3))
	f.Fuzz(func(t *testing.T, stream []byte, piece uint8) {
		want, wantErr := decodeStream(stream, len(stream))
		got, err := decodeStream(stream, 1+int(piece))
		require.Equal(t, wantErr, err)
		require.Equal(t, want, got)
		var first Command
		if first.UnmarshalBinary(stream) == nil {
			require.Equal(t, []*Command{&first}, got)
		}
	})
}

func FuzzBinaryHeader(f *testing.F) { fuzzHeader(f, Binary) }
func FuzzJSONHeader(f *testing.F)   { fuzzHeader(f, JSON) }

// fuzzHeader checks that whatever decodes is written back with the same meaning.
func fuzzHeader(f *testing.F, e Encoding) {
	seed := mustEncode(f, &Command{Encoding: e, Code: 1, Remark: "a\n", Fields: Fields{{"k", "v"}, {"n", "1"}}})
	f.Add(string(seed[prefixLen:]))
	f.Fuzz(func(t *testing.T, header string) {
		var c Command
		if err := c.UnmarshalBinary(rawFrame(seed[4], header)); err != nil {
			require.ErrorIs(t, err, errMalformed)
			return
		}
		frame := mustEncode(t, &c)
		again := mustDecode(t, frame)
		require.Equal(t, frame, mustEncode(t, again))
		require.Equal(t, [...]int32{c.Code, c.Opaque, c.flag()}, [...]int32{again.Code, again.Opaque, again.flag()})
		require.Equal(t, c.Remark, again.Remark)
	})
}

func BenchmarkCodec(b *testing.B) {
	for name, e := range map[string]Encoding{"binary": Binary, "json": JSON} {
		c := sendRequest(e)
		c.Body = nil
		frame := mustEncode(b, c)
		b.Run(name+"/encode", func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				frame, _ = c.AppendBinary(frame[:0])
			}
		})
		b.Run(name+"/decode", func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := c.UnmarshalBinary(frame); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
