package main

import (
	"os"
	"runtime/debug"
)

// softMemoryLimit is Go's part of the server's 1 GiB. The rest is for what the collector cannot
// see: the Kafka client, SQLite and the program's own code.
const softMemoryLimit = 700 << 20

// limitMemory makes the collector run early when the heap nears its limit. Left alone, it lets the
// heap grow to twice what is live. A small heap is collected no more often than without a limit.
func limitMemory() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
}

// ballast keeps the garbage collector from running hundreds of times a second while the live
// heap is small, as it is when the server only takes writes. A higher GOGC would also multiply
// the memory of a large update. Its pages are never touched, so it takes none itself.
func ballast() []byte { return make([]byte, 32<<20) }
