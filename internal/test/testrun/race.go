//go:build race

package testrun

import "runtime"

const raceDetector = true

func racesFound() int { return runtime.RaceErrors() }
