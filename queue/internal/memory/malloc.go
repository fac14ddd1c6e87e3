package memory

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

static void limit_malloc(int threshold) {
#ifdef __GLIBC__
	mallopt(M_MMAP_THRESHOLD, threshold);
	mallopt(M_TRIM_THRESHOLD, threshold);
#endif
}
*/
import "C"

import "sync"

// mallocThreshold is above the buffers of ordinary work, which are faster to use again than to map.
const mallocThreshold = 2 << 20

var mallocLimited sync.Once

// LimitMalloc makes C code return large buffers to the system when it frees them. It acts on the whole process.
//
// Left alone, glibc raises its thresholds to fit the largest buffer freed so far. Each of its arenas, of which there
// are up to eight for each core, then keeps up to twice that size. See mallopt(3). With another C library this does nothing.
func LimitMalloc() {
	mallocLimited.Do(func() { C.limit_malloc(mallocThreshold) })
}
