package dedup

// The stored form of a run. An entry is on the page that scale gives for its hash, so no index is needed. A page is
// its entries in any order. Each is the hash, and then five varints: the time and the offset, as differences from the
// entry before, the partition, the index and the digest. That makes about 27 bytes for an id. The filter is cut into
// parts of filterPartBytes, which are stored as the pages -1, -2 and so on.

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"mergeq/database"
)

const (
	// pageEntries is the mean for a full page, which then fits in one page of either database.
	pageEntries     = 128
	filterPartBytes = 256 << 10
	// pagesPerCall bounds the memory of one load or store to a few MiB.
	pagesPerCall = 1024
)

// sizes are the thresholds for merging runs. Tests make them tiny.
type sizes struct {
	// fanIn is how many runs of a class there must be before some are merged.
	fanIn int
	// A run of fewer than small entries is merged by batches, and one of fewer than sealed by the Sealer.
	small, sealed int
	// largest bounds the entries of a merged run.
	largest int
	// stepPages is how many pages one transaction of the Sealer writes or deletes.
	stepPages int
}

var defaultSizes = sizes{fanIn: 16, small: 4 << 10, sealed: 2 << 20, largest: 8 << 20, stepPages: pagesPerCall}

// chooseMerge returns the runs to merge among those with at least from entries and fewer than to, or none.
// It leaves out a run that would not double, which bounds how often an entry is written again.
func (s sizes) chooseMerge(runs []database.DedupRun, from, to int) []database.DedupRun {
	var chosen []database.DedupRun
	for _, run := range runs {
		if run.State == database.RunLive && from <= run.Entries && run.Entries < to {
			chosen = append(chosen, run)
		}
	}
	if len(chosen) < s.fanIn {
		return nil
	}
	slices.SortFunc(chosen, func(a, b database.DedupRun) int { return cmp.Compare(a.Entries, b.Entries) })
	chosen = chosen[:min(len(chosen), 8*s.fanIn)]
	// Drop the largest until the merged run is small enough, and at least twice the size of each input.
	for len(chosen) > 0 {
		total := countEntries(chosen)
		if total <= s.largest && 2*chosen[len(chosen)-1].Entries <= total {
			break
		}
		chosen = chosen[:len(chosen)-1]
	}
	return chosen
}

func countEntries(runs []database.DedupRun) (total int) {
	for _, run := range runs {
		total += run.Entries
	}
	return total
}

// A runBuilder makes a run's pages, in their order.
type runBuilder struct {
	// run describes the pages that have been made.
	run database.DedupRun
	// pages is how many there will be.
	pages  int
	filter filter
}

// newRunBuilder starts a run of at most so many entries.
func newRunBuilder(entries int) *runBuilder {
	pages := entries/pageEntries + 1
	return &runBuilder{
		run:    database.DedupRun{ID: rand.Int64(), Oldest: math.MaxInt64, Newest: math.MinInt64}, //nolint:gosec // It need only be unique.
		pages:  pages,
		filter: make(filter, pages*filterBytesPerPage),
	}
}

// addPages stores the next pages, up to the number end. It is given exactly the entries that belong on them.
func (b *runBuilder) addPages(ctx context.Context, ledger Ledger, entries []Entry, end int) error {
	order, starts := b.groupByPage(entries, end)
	var pages []database.DedupPage
	var onPage []Entry
	var data []byte
	for i := range len(starts) - 1 {
		// Gathering first lets the cache misses overlap.
		onPage = onPage[:0]
		for _, index := range order[starts[i]:starts[i+1]] {
			onPage = append(onPage, entries[index])
		}
		data = encodePage(data[:0], onPage)
		pages = append(pages, database.DedupPage{Run: b.run.ID, Number: b.run.Pages, Data: string(data)})
		b.notePage(onPage)
		if len(pages) < pagesPerCall && b.run.Pages < end {
			continue
		}
		if b.run.Pages == b.pages {
			pages = append(pages, b.filterParts()...)
		}
		if err := ledger.AddDedupPages(ctx, pages); err != nil {
			return err
		}
		pages = pages[:0]
	}
	return nil
}

// groupByPage is a counting sort. The indexes of the entries on the ith of the next pages are order[starts[i]:starts[i+1]].
func (b *runBuilder) groupByPage(entries []Entry, end int) (order, starts []int32) {
	first := b.run.Pages
	starts = make([]int32, end-first+1)
	for i := range entries {
		starts[scale(entries[i].Hash, b.pages)-first+1]++
	}
	for i := 1; i < len(starts); i++ {
		starts[i] += starts[i-1]
	}
	next := slices.Clone(starts)
	order = make([]int32, len(entries))
	for i := range entries {
		page := scale(entries[i].Hash, b.pages) - first
		order[next[page]] = int32(i)
		next[page]++
	}
	return order, starts
}

func (b *runBuilder) notePage(entries []Entry) {
	b.run.Pages++
	b.run.Entries += len(entries)
	for i := range entries {
		b.filter.add(entries[i].Hash)
		b.run.Oldest = min(b.run.Oldest, entries[i].Micros)
		b.run.Newest = max(b.run.Newest, entries[i].Micros)
	}
	b.run.Touched = time.Now().UnixMicro()
}

func (b *runBuilder) filterParts() (parts []database.DedupPage) {
	for part := range slices.Chunk(b.filter, filterPartBytes) {
		parts = append(parts, database.DedupPage{Run: b.run.ID, Number: -1 - len(parts), Data: string(part)})
	}
	return parts
}

func filterSize(run database.DedupRun) int { return run.Pages * filterBytesPerPage }

func loadFilter(ctx context.Context, reader Reader, run database.DedupRun) (filter, error) {
	const partsPerCall = 8
	parts := make([]database.DedupPage, (filterSize(run)+filterPartBytes-1)/filterPartBytes)
	for i := range parts {
		parts[i] = database.DedupPage{Run: run.ID, Number: -1 - i}
	}
	loaded := make(filter, 0, filterSize(run))
	for some := range slices.Chunk(parts, partsPerCall) {
		if err := reader.LoadDedupPages(ctx, some); err != nil {
			return nil, err
		}
		for _, part := range some {
			loaded = append(loaded, part.Data...)
		}
		clear(some)
	}
	if len(loaded) != filterSize(run) {
		return nil, errDamaged
	}
	return loaded, nil
}

// loadRange appends the entries of some runs that belong on the pages [first, end) of a run of pageCount pages.
func loadRange(
	ctx context.Context, reader Reader, entries []Entry, runs []database.DedupRun, first, end, pageCount int,
) ([]Entry, error) {
	var pages []database.DedupPage
	for _, run := range runs {
		last := min(end*run.Pages/pageCount, run.Pages-1)
		for number := first * run.Pages / pageCount; number <= last; number++ {
			pages = append(pages, database.DedupPage{Run: run.ID, Number: number})
		}
	}
	err := visitPages(ctx, reader, pages, func(_ int, onPage []Entry) {
		for _, e := range onPage {
			if page := scale(e.Hash, pageCount); first <= page && page < end {
				entries = append(entries, e)
			}
		}
	})
	return entries, err
}

// visitPages loads pages, a bounded number at a time, and passes the index and the entries of each to visit.
func visitPages(ctx context.Context, reader Reader, pages []database.DedupPage, visit func(int, []Entry)) error {
	var entries []Entry
	for start := 0; start < len(pages); start += pagesPerCall {
		some := pages[start:min(start+pagesPerCall, len(pages))]
		err := reader.LoadDedupPages(ctx, some)
		if err != nil {
			return err
		}
		for i, page := range some {
			entries, err = decodePage(entries[:0], []byte(page.Data))
			if err != nil {
				return err
			}
			visit(start+i, entries)
		}
		clear(some)
	}
	return nil
}

func encodePage(data []byte, entries []Entry) []byte {
	var previous Position
	for i := range entries {
		e := &entries[i]
		data = e.Hash.appendTo(data)
		data = binary.AppendVarint(data, e.Micros-previous.Micros)
		data = binary.AppendVarint(data, e.Offset-previous.Offset)
		data = binary.AppendVarint(data, int64(e.Partition))
		data = binary.AppendVarint(data, int64(e.Index))
		data = binary.AppendVarint(data, int64(e.Digest))
		previous = e.Position
	}
	return data
}

var errDamaged = errors.New(`a page in mergeq's table "dedup_pages" is damaged: restore the database from a backup`)

func decodePage(entries []Entry, data []byte) ([]Entry, error) {
	var e Entry
	for len(data) > 0 {
		if len(data) < hashSize {
			return nil, errDamaged
		}
		e.Hash = hashOf(data)
		data = data[hashSize:]
		var numbers [5]int64
		for i := range numbers {
			number, size := binary.Varint(data)
			if size <= 0 {
				return nil, errDamaged
			}
			numbers[i] = number
			data = data[size:]
		}
		e.Micros += numbers[0]
		e.Offset += numbers[1]
		e.Partition = int32(numbers[2])
		e.Index = int32(numbers[3])
		e.Digest = uint64(numbers[4])
		entries = append(entries, e)
	}
	return entries, nil
}
