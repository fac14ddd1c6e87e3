package dedup

import (
	"slices"
	"sync"
	"time"

	"mergeq/database"
	"mergeq/service/mempool"
)

const (
	// CacheBytes is enough for the filters of 55 million entries.
	CacheBytes = 160 << 20
	// idleAfter is how long a filter must have gone unused before another may take its place. Each lookup goes through all
	// of a stream's filters, so if they do not fit, dropping the least recently used would miss on every one.
	idleAfter = time.Minute
	// filterOverhead is about the memory of a cached filter besides its bits.
	filterOverhead = 128
)

// A Cache holds the filters of all streams' runs, in memory that it borrows from a pool.
// It is safe for concurrent use. A nil *Cache holds nothing.
type Cache struct {
	pool  *mempool.Pool
	limit int
	sizes sizes

	mu sync.Mutex
	// filters is by stream, and then by run.
	filters map[string]map[int64]*cachedFilter
	bytes   int
	// sealDue holds the streams that have runs for the Sealer to merge.
	sealDue map[string]bool
}

type cachedFilter struct {
	filter filter
	used   time.Time
}

// NewCache returns a cache that borrows at most limit bytes.
func NewCache(pool *mempool.Pool, limit int) *Cache {
	return &Cache{
		pool: pool, limit: limit, sizes: defaultSizes,
		filters: map[string]map[int64]*cachedFilter{}, sealDue: map[string]bool{},
	}
}

func (c *Cache) mergeSizes() sizes {
	if c == nil {
		return defaultSizes
	}
	return c.sizes
}

// get returns a run's filter, or nil.
func (c *Cache) get(stream string, run int64) filter {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	cached := c.filters[stream][run]
	if cached == nil {
		return nil
	}
	cached.used = time.Now()
	return cached.filter
}

// hasRoom reports whether a filter of some size is likely to be kept.
func (c *Cache) hasRoom(size int) bool {
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.makeRoom(size + filterOverhead)
}

// put keeps a filter if there is room.
func (c *Cache) put(stream string, run int64, f filter) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	size := len(f) + filterOverhead
	if c.filters[stream][run] != nil || !c.makeRoom(size) || !c.pool.Borrow(size) {
		return
	}
	if c.filters[stream] == nil {
		c.filters[stream] = map[int64]*cachedFilter{}
	}
	c.filters[stream][run] = &cachedFilter{filter: f, used: time.Now()}
	c.bytes += size
}

// makeRoom drops idle filters until so many bytes fit, and reports whether they do.
func (c *Cache) makeRoom(size int) bool {
	fits := func() bool { return c.bytes+size <= c.limit }
	if fits() {
		return true
	}
	idleSince := time.Now().Add(-idleAfter)
	for stream, filters := range c.filters {
		for run, cached := range filters {
			if !fits() && cached.used.Before(idleSince) {
				c.drop(stream, run)
			}
		}
	}
	return fits()
}

func (c *Cache) drop(stream string, run int64) {
	size := len(c.filters[stream][run].filter) + filterOverhead
	delete(c.filters[stream], run)
	if len(c.filters[stream]) == 0 {
		delete(c.filters, stream)
	}
	c.bytes -= size
	c.pool.Repay(size)
}

// keepOnly drops all of a stream's filters except those of the live runs in a list.
func (c *Cache) keepOnly(stream string, runs []database.DedupRun) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.filters[stream] {
		isLive := func(run database.DedupRun) bool { return run.ID == id && run.State == database.RunLive }
		if !slices.ContainsFunc(runs, isLive) {
			c.drop(stream, id)
		}
	}
}

// Forget drops all of a stream's filters.
func (c *Cache) Forget(stream string) { c.keepOnly(stream, nil) }

func (c *Cache) noteSealDue(stream string) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sealDue[stream] = true
}

// TakeSealDue reports whether, since the last call, a batch has left a stream with runs for the Sealer to merge.
func (c *Cache) TakeSealDue(stream string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := c.sealDue[stream]
	delete(c.sealDue, stream)
	return due
}
