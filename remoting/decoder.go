package remoting

import "fmt"

// trustedBody is the most that is allocated for a body on the strength of its claimed length alone.
const trustedBody = 1 << 20

// A decoder turns a stream that arrives in pieces of any size into commands.
type decoder struct {
	limit   int
	head    []byte   // the start of a frame whose header is not yet whole
	cmd     *Command // the frame whose body is arriving
	bodyLen int
}

// next consumes p up to the end of a frame. It returns no command once p is used up.
func (d *decoder) next(p []byte) (cmd *Command, rest []byte, err error) {
	if d.cmd == nil {
		if p, err = d.readHead(p); d.cmd == nil {
			return nil, nil, err
		}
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
		d.cmd, d.bodyLen, d.head = cmd, int(frameSize(head))-want, nil
		break
	}
	return p, nil
}

// headLen returns how many bytes are known to come before the body, given the start of a frame.
func (d *decoder) headLen(start []byte) (int, error) {
	if len(start) < 4 {
		return 4, nil
	}
	switch size := frameSize(start); {
	case size > int64(d.limit):
		return 0, fmt.Errorf("%w: the peer announced %d bytes, and MaxFrameBytes is %d", ErrFrameTooLarge, size, d.limit)
	case size < prefixLen:
		return 0, fmt.Errorf("%w: only %d bytes", errMalformed, size)
	case len(start) < prefixLen:
		return prefixLen, nil
	}
	return headerEnd(start)
}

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
		body = append(make([]byte, 0, size), body...)
		d.cmd.Body = body
	}
	return body[len(body):cap(body)]
}

// filled records that n bytes were put in space.
func (d *decoder) filled(n int) { d.cmd.Body = d.cmd.Body[:len(d.cmd.Body)+n] }
