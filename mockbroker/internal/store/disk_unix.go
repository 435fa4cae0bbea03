//go:build linux || darwin

package store

import (
	"math"
	"syscall"
)

// DiskRatio returns the used share of the store's disk, rounded up to a hundredth, or -1 if the system does not tell.
// As with df, blocks that are reserved for root count as neither used nor free.
func (s *Store) DiskRatio() float64 {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(s.log.dir, &disk); err != nil {
		return -1
	}
	used, available := float64(disk.Blocks-disk.Bfree), float64(disk.Bavail)
	if used+available == 0 {
		return -1
	}
	return math.Ceil(100*used/(used+available)) / 100
}
