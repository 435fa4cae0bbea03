package main

import (
	"syscall"
	"time"
)

func cpuTime() time.Duration {
	var created, exited, kernel, user, zero syscall.Filetime
	self, _ := syscall.GetCurrentProcess()
	_ = syscall.GetProcessTimes(self, &created, &exited, &kernel, &user) // cannot fail for this process
	return time.Duration(kernel.Nanoseconds() - zero.Nanoseconds() + user.Nanoseconds() - zero.Nanoseconds())
}
