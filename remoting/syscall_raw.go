//go:build linux && !race

package remoting

import (
	"syscall"
	"unsafe"
)

// These calls never block, so the scheduler is not told of them. Telling it wakes its monitor thread after each idle
// moment, which is a quarter of the CPU of a lone request. The race detector needs the ordinary calls, to see that a
// read follows a write.

func readNow(fd int, p []byte) (int, error)  { return transfer(syscall.SYS_READ, fd, p) }
func writeNow(fd int, p []byte) (int, error) { return transfer(syscall.SYS_WRITE, fd, p) }

func transfer(call uintptr, fd int, p []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
