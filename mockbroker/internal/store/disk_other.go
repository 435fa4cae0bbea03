//go:build !linux && !darwin

package store

// DiskRatio returns -1, which is RocketMQ's value for a disk that it cannot measure.
func (s *Store) DiskRatio() float64 { return -1 }
