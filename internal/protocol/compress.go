package protocol

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/golang/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/rocketmq/rocketmq"
)

// A Codec is how a body is compressed. The values up to 7 are those of the system flag.
type Codec uint8

// The codecs. RocketMQ has no code for Snappy, so PropCodec marks it and the system flag stays clear.
const (
	Plain  Codec = 0
	LZ4    Codec = 1
	Zstd   Codec = 2
	Zlib   Codec = 3
	Snappy Codec = 8

	// SnappyMark is the value of PropCodec.
	SnappyMark = "snappy"
)

const (
	// scratchBytes is how much is unpacked on trust. A larger body is measured first, without being kept.
	scratchBytes = 4 << 20
	// maxZstdWindow covers every level that Java offers but the last.
	maxZstdWindow = 64 << 20
	// maxSnappyRatio is more than the format can reach.
	maxSnappyRatio = 32
)

// CodecOf reads a system flag. Old clients set the compressed bit alone, and mean zlib.
func CodecOf(sysFlag int32) Codec {
	if sysFlag&FlagCompressed == 0 {
		return Plain
	}
	if c := Codec(sysFlag >> 8 & 7); c != Plain {
		return c
	}
	return Zlib
}

// SysFlag returns the bits that announce c.
func (c Codec) SysFlag() int32 {
	if c == Plain || c == Snappy {
		return 0
	}
	return FlagCompressed | int32(c)<<8
}

// A Compressor compresses and decompresses bodies, and reuses the coders, which are costly to make. The zero value
// works, and is safe for concurrent use.
//
// Each client has its own. A zstd decoder holds a channel, and a channel that was made inside a testing/synctest
// bubble must not be used outside it.
type Compressor struct {
	packers   [Zlib + 1]packerPool // by codec
	scratches sync.Pool            // of *[]byte, for Shrink
	unpackers sync.Pool
}

// Pack appends body, compressed with c, to dst. It waits while all coders of c are in use.
func (z *Compressor) Pack(c Codec, dst, body []byte) ([]byte, error) {
	w := z.takePacker(c)
	defer z.returnPacker(c, w)
	return pack(c, w, dst, body)
}

// Shrink returns body compressed with c, in new memory of just that size. It returns nil if compression does not make
// body smaller. It waits while all coders of c are in use, and holds no memory during that wait.
func (z *Compressor) Shrink(c Codec, body []byte) ([]byte, error) {
	w := z.takePacker(c)
	defer z.returnPacker(c, w)
	scratch, found := z.scratches.Get().(*[]byte)
	if !found {
		scratch = new([]byte)
	}
	defer z.scratches.Put(scratch)

	packed, err := pack(c, w, (*scratch)[:0], body)
	*scratch = packed
	if err != nil || len(packed) >= len(body) {
		return nil, err
	}
	return bytes.Clone(packed), nil
}

// FreeIdle frees the coders that compress and are not in use now.
func (z *Compressor) FreeIdle() {
	for c := range z.packers {
		z.packers[c].freeIdle()
	}
}

// takePacker returns a coder for c, or nil if c needs none.
func (z *Compressor) takePacker(c Codec) packer {
	if c == Plain || c == Snappy {
		return nil
	}
	return z.packers[c].take(c)
}

func (z *Compressor) returnPacker(c Codec, w packer) {
	if w != nil {
		z.packers[c].put(w)
	}
}

// pack appends body, compressed with c, to dst. w is the result of takePacker.
func pack(c Codec, w packer, dst, body []byte) ([]byte, error) {
	switch c {
	case Plain:
		return append(dst, body...), nil
	case Snappy:
		dst = slices.Grow(dst, snappy.MaxEncodedLen(len(body)))
		return dst[:len(dst)+len(snappy.Encode(dst[len(dst):cap(dst)], body))], nil
	}
	out := bytes.NewBuffer(dst)
	defer func() { *out = bytes.Buffer{} }() // the coder is kept, and must not pin dst
	w.Reset(out)
	if _, err := w.Write(body); err != nil {
		return dst, err
	}
	if err := w.Close(); err != nil {
		return dst, err
	}
	return out.Bytes(), nil
}

// An unpacker keeps one decoder of each kind, made on first use.
type unpacker struct {
	source  bytes.Reader
	scratch bytes.Buffer
	zlib    io.ReadCloser
	zstd    *zstd.Decoder
	lz4     *lz4.Reader
}

func (z *Compressor) unpacker() *unpacker {
	if u, ok := z.unpackers.Get().(*unpacker); ok {
		return u
	}
	return new(unpacker)
}

func (u *unpacker) open(c Codec, packed []byte) (r io.Reader, err error) {
	u.source.Reset(packed)
	switch c {
	case Zlib:
		if u.zlib == nil {
			u.zlib, err = zlib.NewReader(&u.source)
			return u.zlib, err
		}
		return u.zlib, u.zlib.(zlib.Resetter).Reset(&u.source, nil)
	case Zstd:
		if u.zstd == nil {
			u.zstd, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		}
		return u.zstd, u.zstd.Reset(&u.source)
	case LZ4:
		if u.lz4 == nil {
			u.lz4 = lz4.NewReader(nil)
		}
		u.lz4.Reset(&u.source)
		return u.lz4, nil
	}
	return nil, fmt.Errorf("%w: compression type %d", rocketmq.ErrUnsupported, c)
}

// Unpack returns the original of a packed body. One over limit gives ErrTooLarge before its memory is allocated.
func (z *Compressor) Unpack(c Codec, packed []byte, limit int) (body []byte, err error) {
	switch c {
	case Plain:
		return packed, nil
	case Snappy:
		body, err = unpackSnappy(packed, limit)
	default:
		u := z.unpacker()
		body, err = u.unpack(c, packed, limit)
		if err == nil {
			u.source.Reset(nil)
			z.unpackers.Put(u)
		}
	}
	if err == nil && len(body) == 0 {
		err = io.ErrUnexpectedEOF // no message is empty, and some decoders take a cut header for no data
	}
	if err != nil {
		return nil, fmt.Errorf("unpack body: %w", err)
	}
	return body, nil
}

func (u *unpacker) unpack(c Codec, packed []byte, limit int) ([]byte, error) {
	r, err := u.open(c, packed)
	if err != nil {
		return nil, err
	}
	bounded := io.LimitReader(r, int64(limit)+1)
	u.scratch.Reset()
	size, err := u.scratch.ReadFrom(io.LimitReader(bounded, scratchBytes))
	if err == nil && size == scratchBytes {
		var rest int64
		rest, err = io.Copy(io.Discard, bounded)
		size += rest
	}
	switch {
	case err != nil:
		return nil, err
	case size > int64(limit):
		return nil, errUnpacksPast(limit)
	case size <= scratchBytes:
		return bytes.Clone(u.scratch.Bytes()), nil
	}
	if r, err = u.open(c, packed); err != nil {
		return nil, err
	}
	body := make([]byte, size)
	_, err = io.ReadFull(r, body)
	return body, err
}

func unpackSnappy(packed []byte, limit int) ([]byte, error) {
	size, err := snappy.DecodedLen(packed)
	switch {
	case err != nil:
		return nil, err
	case size > limit:
		return nil, errUnpacksPast(limit)
	case size/maxSnappyRatio > len(packed):
		return nil, snappy.ErrCorrupt
	}
	return snappy.Decode(nil, packed)
}

func errUnpacksPast(limit int) error {
	return fmt.Errorf("%w: it unpacks to more than %d bytes, four times MaxFrameBytes", rocketmq.ErrTooLarge, limit)
}
