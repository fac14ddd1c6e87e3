package memory

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

static void limit_malloc(int mapped, int kept, int arenas) {
#ifdef __GLIBC__
	mallopt(M_MMAP_THRESHOLD, mapped);
	mallopt(M_TRIM_THRESHOLD, kept);
	mallopt(M_ARENA_MAX, arenas);
#endif
}
*/
import "C"

import "sync"

const (
	// mappedBytes is the size from which a buffer goes back to the system when it is freed. Ordinary ones are smaller.
	mappedBytes = 2 << 20
	// keptBytes is how much free memory an arena keeps at its end. With less, a drain spends its time on page faults.
	keptBytes = 8 << 20
	// arenas is how many heaps the threads share.
	arenas = 8
)

var mallocLimited sync.Once

// LimitMalloc bounds what C code keeps of the memory that it has freed. It acts on the whole process.
//
// Left alone, glibc raises its thresholds to fit the largest buffer freed so far. Each of its arenas, of which there
// are up to eight for each core, then keeps up to twice that size. See mallopt(3). With another C library this does nothing.
func LimitMalloc() {
	mallocLimited.Do(func() { C.limit_malloc(mappedBytes, keptBytes, arenas) })
}
