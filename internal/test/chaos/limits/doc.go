// Package limits tests that input past a limit is refused before its memory is allocated. Each case runs the public
// clients and the mock in a process of its own, which counts its allocations. On Linux, unless the race detector is
// on, the process also has a hard cap on its memory.
package limits
