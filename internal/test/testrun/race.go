//go:build race

package testrun

import "runtime"

func racesFound() int { return runtime.RaceErrors() }
