package main

import "strconv"

// serviceSuffix follows a client's name, in the name of a process that has a serviceHeap.
const serviceSuffix = "-in-service"

// A serviceHeap stands for the live memory of a real service: a cache of 64 MiB. It has pointers, so that each run of
// the garbage collector has work to do on it.
type serviceHeap map[string]*cacheEntry

type cacheEntry struct {
	owner string
	data  []byte
}

func newServiceHeap() serviceHeap {
	const entries = 64 << 10
	const dataBytes = 896 // with its key, its cacheEntry and its place in the map, an entry takes about 1 KiB
	heap := make(serviceHeap, entries)
	for i := range entries {
		id := strconv.Itoa(i)
		heap["entry-"+id] = &cacheEntry{owner: "user-" + id, data: make([]byte, dataBytes)}
	}
	return heap
}
