package main

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/rocketmq/rocketmq/internal/test/interop"
	"github.com/rocketmq/rocketmq/remoting"
)

// An exchange is a request and, unless it was one-way, its response, as they were on the wire.
type exchange struct {
	code   int32
	frames [][]byte
	size   int // of the bodies
}

// A tape keeps one exchange of each kind: the one with the most to decode, within maxBodies.
type tape struct {
	mu   sync.Mutex
	kept map[string]exchange
}

const maxBodies = 6000

func (t *tape) serve(client, server net.Conn) {
	type key struct {
		from   net.Conn
		opaque int32
	}
	type request struct {
		remoting.Command
		frame []byte
	}
	waiting := map[key]request{}
	interop.BothWays(func(dst, src net.Conn) {
		for {
			frame, err := readFrame(src)
			var cmd remoting.Command
			if err != nil || cmd.UnmarshalBinary(frame) != nil {
				return
			}
			t.mu.Lock()
			switch {
			case cmd.Oneway:
				t.keep(kind(&cmd), exchange{cmd.Code, [][]byte{frame}, len(cmd.Body)})
			case cmd.Response:
				req := waiting[key{dst, cmd.Opaque}]
				t.keep(fmt.Sprintf("%s answer=%d", kind(&req.Command), cmd.Code),
					exchange{req.Code, [][]byte{req.frame, frame}, len(req.Body) + len(cmd.Body)})
			default:
				waiting[key{src, cmd.Opaque}] = request{cmd, frame}
			}
			t.mu.Unlock()
			if _, err := dst.Write(frame); err != nil {
				return
			}
		}
	})(client, server)
}

func (t *tape) keep(kind string, e exchange) {
	if old, ok := t.kept[kind]; e.size <= maxBodies && (!ok || e.size > old.size) {
		t.kept[kind] = e
	}
}

// kind tells requests apart by their code, and those that carry messages also by topic and flags.
func kind(req *remoting.Command) string {
	text := fmt.Sprintf("%03d", req.Code)
	switch req.Code {
	case 11, 310, 320:
		text += " " + cmp.Or(req.Fields.Get("topic"), req.Fields.Get("b")+" flag="+req.Fields.Get("f"))
	case 37:
		text += " decision=" + req.Fields.Get("commitOrRollback")
	}
	if req.Oneway {
		text += " oneway"
	}
	return text
}

func readFrame(r io.Reader) ([]byte, error) {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(r, frame); err != nil {
		return nil, err
	}
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
	_, err := io.ReadFull(r, frame[4:])
	return frame, err
}
