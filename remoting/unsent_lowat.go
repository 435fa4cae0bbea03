//go:build linux || darwin

package remoting

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxUnsent is how many bytes may wait in the kernel before it has sent them. It does not limit the bytes on the link.
const maxUnsent = 128 << 10

// limitUnsent keeps the kernel from taking megabytes that a slow link has not carried yet. Writes then go at the pace
// of the link. So they show that it makes progress, and a small request is not queued behind all of that data.
//
// A connection that is not a TCP socket works without the limit, so errors do not matter.
func limitUnsent(conn net.Conn) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
	})
}
