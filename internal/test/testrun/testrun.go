// Package testrun holds what is the same for the tests of every package: how their process ends, and how large the
// bulk tests are. It imports nothing of this module, so any test can use it.
package testrun

import (
	"flag"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"go.uber.org/goleak"
)

// FullSizeVariable names the environment variable that, set to 1, makes the bulk tests run at their full size.
const FullSizeVariable = "ROCKETMQ_TEST_FULL"

// Size returns how large a bulk test is in this run. The quick size must still take every path that the test is for.
//
// Call it inside a test. Then go test knows that the result depends on the variable, and does not reuse an old one.
func Size[T any](quick, full T) T {
	if os.Getenv(FullSizeVariable) == "1" {
		return full
	}
	return quick
}

// SizeWithoutRace is Size for a test whose full size is too slow under the race detector. There it keeps the quick size.
func SizeWithoutRace[T any](quick, full T) T {
	if raceDetector {
		return quick
	}
	return Size(quick, full)
}

// Main is the body of a TestMain. It runs the tests, fails if they leave a goroutine behind, runs the clean-ups and
// ends the process.
func Main(m goleak.TestingM, cleanups ...func()) {
	// Many tests mostly wait, so unless -parallel is given, more run at once than there are cores.
	if err := flag.Set("test.parallel", strconv.Itoa(max(8, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	// The race detector makes a process wait for a second at its end, in case a goroutine that is still running races.
	// Here none is left by then, so the wait is left out: by this variable in the processes that tests start, and by
	// syscall.Exit in this one.
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE")); err != nil {
		panic(err)
	}
	exit := func(code int) {
		for _, cleanup := range cleanups {
			cleanup()
		}
		if racesFound() > 0 { // one may have come after the last test
			code = 1
		}
		syscall.Exit(code)
	}
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent(), goleak.Cleanup(exit)) // importing gnet starts goroutines
}
