//go:build !linux

package dbserver

import (
	"os/exec"
	"syscall"
)

// confine does nothing here, so a server outlives a test process that crashes.
func confine(*exec.Cmd, syscall.Signal) error { return nil }
