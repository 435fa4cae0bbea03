package limits

import (
	"bytes"
	"compress/zlib"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/offsetstore"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	topic, group = "topic", "group"
	// depth would take a parser that recurses far past the allowance.
	depth = 1 << 20

	tooDeep    = "nested deeper than 100"
	hungUp     = "the mock hung up"
	unpacksFar = "too large: it unpacks to more than 67108864 bytes"
)

type limitCase struct {
	trial   trial
	refusal string // a pattern
}

func cases() map[string]limitCase {
	return map[string]limitCase{
		"a client gets a huge frame":      {fromNameServer(hugeFrame), "too large.*MaxFrameBytes is 16777216"},
		"a client gets a deep header":     {fromNameServer(deepHeader), tooDeep},
		"a client gets a deep route":      {deepRoute, tooDeep},
		"a client pulls past its frame":   {pullPastFrame, "too large.*MaxFrameBytes is 1048576"},
		"a client gets a zlib bomb":       {consumeBomb(protocol.Zlib), unpacksFar},
		"a client gets a zstd bomb":       {consumeBomb(protocol.Zstd), unpacksFar},
		"a client gets an LZ4 bomb":       {consumeBomb(protocol.LZ4), unpacksFar},
		"a client gets a Snappy bomb":     {consumeBomb(protocol.Snappy), unpacksFar},
		"a client is given deep SQL":      {subscribeDeepSQL, tooDeep},
		"a client has a deep offset file": {deepOffsetFile, tooDeep},
		"the mock gets a huge frame":      {toBroker(hugeFrame), hungUp},
		"the mock gets a deep header":     {toBroker(deepHeader), hungUp},
		"the mock gets a deep heartbeat":  {callBroker(protocol.ReqHeartbeat, deepJSON), tooDeep},
		"the mock gets deep SQL":          {callBroker(protocol.ReqCheckClientConfig, deepSQLCheck), tooDeep},
	}
}

func deepJSON() []byte {
	return []byte(`{"unknown":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + "}")
}

func deepSQL() string { return strings.Repeat("(", depth) + "a = 1" + strings.Repeat(")", depth) }

func deepSQLCheck() []byte {
	return protocol.Marshal(protocol.CheckClientConfig{
		Group: group, Subscription: protocol.Subscription{Topic: topic, Type: protocol.ExpressionSQL, Expression: deepSQL()},
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func frame(header []byte, bodyBytes int64) io.Reader {
	start := binary.BigEndian.AppendUint32(nil, uint32(4+int64(len(header))+bodyBytes))
	start = binary.BigEndian.AppendUint32(start, uint32(len(header)))
	return io.MultiReader(bytes.NewReader(append(start, header...)), io.LimitReader(zeros{}, bodyBytes))
}

func hugeFrame() io.Reader  { return frame([]byte(`{"code":0,"flag":1}`), bombBytes) }
func deepHeader() io.Reader { return frame(deepJSON(), 0) }

// askNameServer returns a step in which a producer asks for a route, of a name server whose connection serve gets.
func askNameServer(ctx context.Context, serve func(net.Conn)) (func() error, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		if conn, err := listener.Accept(); err == nil {
			serve(conn)
		}
	}()
	p, err := producer.New(rocketmq.Config{NameServers: []string{listener.Addr().String()}}, producer.Options{})
	return func() error { _, err := p.Queues(ctx, topic); return err }, err
}

func fromNameServer(makeFrame func() io.Reader) trial {
	return func(ctx context.Context, _ *mockbroker.Cluster) (func() error, error) {
		answer := makeFrame()
		return askNameServer(ctx, func(conn net.Conn) {
			_, _ = conn.Read(make([]byte, 1))
			_, _ = io.Copy(conn, answer) // until the client hangs up
			_, _ = io.Copy(io.Discard, conn)
		})
	}
}

func deepRoute(ctx context.Context, _ *mockbroker.Cluster) (func() error, error) {
	answer := &remoting.Command{Body: deepJSON()}
	return askNameServer(ctx, func(conn net.Conn) {
		_, _ = remoting.NewConn(conn, remoting.Options{Handler: func(c *remoting.Conn, req *remoting.Command) { _ = c.Reply(req, answer) }})
	})
}

func toBroker(makeFrame func() io.Reader) trial {
	return func(ctx context.Context, cluster *mockbroker.Cluster) (func() error, error) {
		request := makeFrame()
		conn, err := net.Dial("tcp", cluster.Broker(0).Addr())
		if err != nil {
			return nil, err
		}
		deadline, _ := ctx.Deadline()
		return func() error {
			_, _ = io.Copy(conn, request) // until the mock hangs up
			if n, err := conn.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
				return err
			}
			return errors.New(hungUp)
		}, conn.SetDeadline(deadline)
	}
}

func call(ctx context.Context, cluster *mockbroker.Cluster, req *remoting.Command) error {
	conn, err := remoting.Dial(ctx, cluster.Broker(0).Addr(), remoting.Options{})
	if err != nil {
		return err
	}
	defer conn.Close()
	resp, err := conn.Call(ctx, req)
	if err == nil && resp.Code != protocol.Success {
		err = fmt.Errorf("code %d: %s", resp.Code, resp.Remark)
	}
	return err
}

func callBroker(code int32, makeBody func() []byte) trial {
	return func(ctx context.Context, cluster *mockbroker.Cluster) (func() error, error) {
		req := protocol.NewCommand(code, nil, makeBody())
		return func() error { return call(ctx, cluster, req) }, nil
	}
}

// bomb repeats a packed mebibyte of zeros.
func bomb(codec protocol.Codec) ([]byte, error) {
	piece := make([]byte, 1<<20)
	switch codec {
	case protocol.Snappy: // it states its length, and cannot pack this tightly
		return append(binary.AppendUvarint(nil, bombBytes), piece...), nil
	case protocol.Zlib: // one stream, whose blocks after the first are alike
		var packed bytes.Buffer
		w := zlib.NewWriter(&packed)
		_, _ = w.Write(piece) // Flush repeats the error
		err := w.Flush()
		first := packed.Len()
		_, _ = w.Write(piece)
		err = errors.Join(err, w.Flush())
		return append(packed.Bytes(), bytes.Repeat(packed.Bytes()[first:], bombBytes/len(piece))...), err
	}
	packed, err := new(protocol.Compressor).Pack(codec, nil, piece)
	return bytes.Repeat(packed, bombBytes/len(piece)), err
}

func consumeBomb(codec protocol.Codec) trial {
	return func(ctx context.Context, cluster *mockbroker.Cluster) (func() error, error) {
		h := protocol.SendRequest{Topic: topic, Group: group, SysFlag: codec.SysFlag()}
		if codec == protocol.Snappy {
			h.Properties = string(protocol.AppendProperty(nil, protocol.PropCodec, protocol.SnappyMark))
		}
		body, err := bomb(codec)
		return firstFault(ctx, cluster.Config()), errors.Join(err, call(ctx, cluster, protocol.NewCommand(protocol.ReqSend, &h, body)))
	}
}

func pullPastFrame(ctx context.Context, cluster *mockbroker.Cluster) (func() error, error) {
	cfg := cluster.Config()
	cfg.MaxFrameBytes = 1 << 20
	send := protocol.NewCommand(protocol.ReqSend, &protocol.SendRequest{Topic: topic, Group: group}, make([]byte, cfg.MaxFrameBytes))
	return firstFault(ctx, cfg), call(ctx, cluster, send)
}

// firstFault returns a step that consumes the topic until something is reported as too large, or is delivered.
func firstFault(ctx context.Context, cfg rocketmq.Config) func() error {
	return func() error {
		ctx, end := context.WithCancelCause(ctx)
		defer end(nil)
		c, err := consumer.NewPush(cfg, consumer.PushOptions{Group: group, Start: rocketmq.Earliest(), OnError: func(err error) {
			if errors.Is(err, rocketmq.ErrTooLarge) {
				end(err)
			}
		}})
		if err != nil {
			return err
		}
		handle := func(context.Context, *rocketmq.Received) error { end(errors.New("it was delivered")); return nil }
		if err := c.Subscribe(ctx, consumer.Subscription{Topic: topic, Handler: handle}); err != nil {
			return err
		}
		return errors.Join(c.Run(ctx), context.Cause(ctx))
	}
}

func subscribeDeepSQL(ctx context.Context, cluster *mockbroker.Cluster) (func() error, error) {
	filter := rocketmq.SQL(deepSQL())
	c, err := consumer.NewPull(cluster.Config(), consumer.PullOptions{Group: group})
	return func() error { return c.Subscribe(ctx, topic, filter) }, err
}

func deepOffsetFile(context.Context, *mockbroker.Cluster) (func() error, error) {
	home, err := os.UserHomeDir() // a temporary one
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(home, "client", group)
	return func() error {
		_, err := offsetstore.OpenLocalFile(offsetstore.FileOptions{Dir: home, ClientID: "client", Group: group})
		return err
	}, errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, "offsets.json"), deepJSON(), 0o644))
}
