//go:build !race

package testrun

const raceDetector = false

func racesFound() int { return 0 }
