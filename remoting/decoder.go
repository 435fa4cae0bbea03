package remoting

import (
	"fmt"

	"github.com/rocketmq/rocketmq/internal/bodypool"
)

const (
	// trustedBody is the most that is allocated for a body on the strength of its claimed length alone.
	trustedBody = 1 << 20
	// maxExcess is how far a response that is skipped may be over the limit. A larger length is most likely garbage.
	maxExcess = 64 << 20
)

// A decoder turns a stream that arrives in pieces of any size into commands.
type decoder struct {
	limit          int
	skipsResponses bool           // a response over the limit is skipped, and the stream goes on
	bodies         *bodypool.Pool // may be nil

	head    []byte   // the start of a frame whose header is not yet whole
	cmd     *Command // the frame whose body is arriving
	bodyLen int
	toSkip  int   // what has yet to arrive of cmd's body, if that is skipped
	skipErr error // why it is skipped, or nil
}

// next consumes p up to the end of a frame. It returns no command once p is used up.
//
// An error with no command ends the stream. An error with a command is about a response that is too large. That
// command has only its header, and comes once its body has been skipped.
func (d *decoder) next(p []byte) (cmd *Command, rest []byte, err error) {
	if d.cmd == nil {
		p, err = d.readHead(p)
		if d.cmd == nil {
			return nil, nil, err
		}
	}
	if d.skipErr != nil {
		return d.skip(p)
	}
	for len(p) > 0 && len(d.cmd.Body) < d.bodyLen {
		n := copy(d.space(), p)
		d.filled(n)
		p = p[n:]
	}
	if len(d.cmd.Body) < d.bodyLen {
		return nil, nil, nil
	}
	cmd, d.cmd = d.cmd, nil
	return cmd, p, nil
}

// skip is next for a body that is thrown away.
func (d *decoder) skip(p []byte) (cmd *Command, rest []byte, err error) {
	n := min(d.toSkip, len(p))
	d.toSkip -= n
	if d.toSkip > 0 {
		return nil, nil, nil
	}
	cmd, err = d.cmd, d.skipErr
	d.cmd = nil
	d.skipErr = nil
	return cmd, p[n:], err
}

// readHead sets d.cmd once a prefix and header are whole, and returns what follows them.
func (d *decoder) readHead(p []byte) (rest []byte, err error) {
	for len(p) > 0 {
		head := p // as a rule the header is whole in p, and needs no copy
		if len(d.head) > 0 {
			want, _ := d.headLen(d.head)
			n := min(want-len(d.head), len(p))
			d.head = append(d.head, p[:n]...)
			head, p = d.head, p[n:]
		}
		want, err := d.headLen(head)
		if err != nil {
			return nil, err
		}
		if len(head) < want {
			if len(d.head) == 0 {
				d.head, p = append(d.head, p...), nil
			}
			continue
		}
		if len(d.head) == 0 {
			p = p[want:]
		}
		cmd := new(Command)
		if err := cmd.decodeHeader(head[:want]); err != nil {
			return nil, err
		}
		size := frameSize(head)
		isTooLarge := size > int64(d.limit)
		if isTooLarge && !cmd.Response {
			return nil, d.tooLarge(size)
		}
		d.cmd, d.bodyLen, d.head = cmd, int(size)-want, nil
		if isTooLarge {
			d.skipErr = d.tooLarge(size)
			d.toSkip = d.bodyLen
			d.bodyLen = 0
		}
		break
	}
	return p, nil
}

// headLen returns how many bytes are known to come before the body, given the start of a frame.
func (d *decoder) headLen(start []byte) (int, error) {
	if len(start) < 4 {
		return 4, nil
	}
	size := frameSize(start)
	excess := size - int64(d.limit)
	maySkip := d.skipsResponses && excess <= maxExcess
	switch {
	case excess > 0 && !maySkip:
		return 0, d.tooLarge(size)
	case size < prefixLen:
		return 0, fmt.Errorf("%w: only %d bytes", errMalformed, size)
	case len(start) < prefixLen:
		return prefixLen, nil
	}
	end, err := headerEnd(start)
	if excess > 0 && (err != nil || end > d.limit) {
		return 0, d.tooLarge(size)
	}
	return end, err
}

func (d *decoder) tooLarge(size int64) error {
	return fmt.Errorf("%w: the peer announced %d bytes, and MaxFrameBytes is %d", ErrFrameTooLarge, size, d.limit)
}

// isInResponse reports whether the body of a response has yet to arrive in full.
func (d *decoder) isInResponse() bool { return d.cmd != nil && d.cmd.Response }

// missing returns how much of the current body has yet to arrive.
func (d *decoder) missing() int {
	if d.cmd == nil {
		return 0
	}
	return d.bodyLen - len(d.cmd.Body)
}

// space returns where the body's next bytes go. A large body gets its whole buffer only after a sixteenth has arrived.
func (d *decoder) space() []byte {
	body := d.cmd.Body
	if len(body) == cap(body) {
		size := d.bodyLen
		for size > trustedBody && size/16 > len(body) {
			size /= 16
		}
		body = append(d.bodies.Get(size), body...)
		d.cmd.Body = body
	}
	return body[len(body):min(cap(body), d.bodyLen)]
}

// filled records that n bytes were put in space.
func (d *decoder) filled(n int) { d.cmd.Body = d.cmd.Body[:len(d.cmd.Body)+n] }
