//go:build !race

package testrun

func racesFound() int { return 0 }
