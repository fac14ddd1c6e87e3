package dedup

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"mergeq/database"
)

// A lookup finds the stored entries of some claims.
type lookup struct {
	stream string
	cache  *Cache
	reader Reader
	claims []Claim
	// from and to bound the append times of the entries that matter.
	from, to int64

	// probes are the pages that are still to be read, with those of one page next to each other.
	probes []probe
	found  []match
}

// A probe is a page that may hold an entry of one claim.
type probe struct {
	run         int64
	page, claim int32
}

// A match is a stored entry with the hash of the claim at some index.
type match struct {
	Entry
	claim int32
}

// maxProbes is how many probes may gather before their pages are read.
const maxProbes = 16 << 10

// limitToWindow leaves out the runs that hold nothing within a window of any claim.
func (l *lookup) limitToWindow(window time.Duration) {
	l.from = math.MaxInt64
	l.to = math.MinInt64
	for i := range l.claims {
		l.from = min(l.from, l.claims[i].Micros-window.Microseconds())
		l.to = max(l.to, l.claims[i].Micros+window.Microseconds())
		if isUntimed(l.claims[i].Micros) {
			l.from = math.MinInt64
		}
	}
}

// find returns the matches in some runs, in the order of the claims. hashes holds the claims' hashes.
func (l *lookup) find(ctx context.Context, runs []database.DedupRun, hashes []Hash) ([]match, error) {
	if err := l.findInRuns(ctx, runs, hashes); err != nil {
		return nil, err
	}
	if err := l.findLegacyKeys(ctx); err != nil {
		return nil, err
	}
	slices.SortFunc(l.found, func(a, b match) int { return cmp.Compare(a.claim, b.claim) })
	return l.found, nil
}

// findInRuns adds the matches in some runs to l.found.
func (l *lookup) findInRuns(ctx context.Context, runs []database.DedupRun, hashes []Hash) error {
	var hits []int32
	for _, run := range runs {
		tooOld := run.Newest < l.from
		tooNew := run.Oldest > l.to && !HasUntimed(run)
		if run.State != database.RunLive || tooOld || tooNew {
			continue
		}
		f, err := l.filterOf(ctx, run)
		if err != nil {
			return err
		}
		hits = hits[:0]
		if f != nil {
			hits = f.appendHits(hits, hashes)
		} else {
			for i := range hashes {
				hits = append(hits, int32(i))
			}
		}
		l.addProbes(run, hits)
		if len(l.probes) >= maxProbes {
			if err := l.readProbes(ctx); err != nil {
				return err
			}
		}
	}
	return l.readProbes(ctx)
}

// filterOf returns a run's filter. It returns nil if the cache has no room for the filter, and reading one page for
// each claim is cheaper than reading the filter.
func (l *lookup) filterOf(ctx context.Context, run database.DedupRun) (filter, error) {
	const pageBytes = 4 << 10
	if f := l.cache.get(l.stream, run.ID); f != nil {
		return f, nil
	}
	if !l.cache.hasRoom(filterSize(run)) && len(l.claims)*pageBytes < filterSize(run) {
		return nil, nil
	}
	f, err := loadFilter(ctx, l.reader, run)
	if err != nil {
		return nil, err
	}
	l.cache.put(l.stream, run.ID, f)
	return f, nil
}

// addProbes notes the page of a run that each of some claims would be on.
func (l *lookup) addProbes(run database.DedupRun, claims []int32) {
	start := len(l.probes)
	for _, claim := range claims {
		l.probes = append(l.probes, probe{run: run.ID, page: int32(scale(l.claims[claim].Hash, run.Pages)), claim: claim})
	}
	slices.SortFunc(l.probes[start:], func(a, b probe) int { return cmp.Compare(a.page, b.page) })
}

// readProbes reads each probed page once, and adds the matches on it to l.found.
func (l *lookup) readProbes(ctx context.Context) error {
	var pages []database.DedupPage
	var starts []int // The probes of the ith page are l.probes[starts[i]:starts[i+1]].
	for i, p := range l.probes {
		if i == 0 || p.run != l.probes[i-1].run || p.page != l.probes[i-1].page {
			pages = append(pages, database.DedupPage{Run: p.run, Number: int(p.page)})
			starts = append(starts, i)
		}
	}
	starts = append(starts, len(l.probes))
	err := visitPages(ctx, l.reader, pages, func(page int, entries []Entry) {
		for _, p := range l.probes[starts[page]:starts[page+1]] {
			hash := l.claims[p.claim].Hash
			for i := range entries {
				if entries[i].Hash == hash {
					l.found = append(l.found, match{Entry: entries[i], claim: p.claim})
				}
			}
		}
	})
	l.probes = l.probes[:0]
	return err
}

// findLegacyKeys finds the idempotency keys that format 1 stored, each as a dedup entry whose ID is its hash.
func (l *lookup) findLegacyKeys(ctx context.Context) error {
	until, ok := l.reader.LegacyKeysUntil()
	if !ok || until.UnixMicro() < l.from {
		return nil
	}
	byHash := map[Hash]*database.DedupEntry{}
	var entries []*database.DedupEntry
	for _, c := range l.claims {
		for _, hash := range []Hash{c.Hash, c.FormerHash} {
			if c.IsKey && hash != (Hash{}) && byHash[hash] == nil {
				byHash[hash] = &database.DedupEntry{ID: string(hash.appendTo(nil))}
				entries = append(entries, byHash[hash])
			}
		}
	}
	if err := l.reader.LoadDedupEntries(ctx, entries); err != nil {
		return err
	}
	for i, c := range l.claims {
		for _, hash := range []Hash{c.Hash, c.FormerHash} {
			if entry := byHash[hash]; entry != nil {
				l.addLegacyMatches(i, []byte(entry.Data))
			}
		}
	}
	return nil
}

// addLegacyMatches reads a key's data. For each partition, that has its number, the
// offset, the append time and the digest, each of 64 bits and big-endian.
func (l *lookup) addLegacyMatches(claim int, data []byte) {
	const size = 32
	for ; len(data) >= size; data = data[size:] {
		position := Position{
			Partition: int32(binary.BigEndian.Uint64(data[0:])),
			Offset:    int64(binary.BigEndian.Uint64(data[8:])),
			Micros:    int64(binary.BigEndian.Uint64(data[16:])),
		}
		entry := Entry{Hash: l.claims[claim].Hash, Position: position, Digest: binary.BigEndian.Uint64(data[24:])}
		l.found = append(l.found, match{Entry: entry, claim: int32(claim)})
	}
}

// FirstCopy returns the latest record that was the first with a key in a partition. It reports false if none is remembered.
func FirstCopy(ctx context.Context, reader Reader, cache *Cache, stream string, key Hash, partition int) (Position, bool, error) {
	runs, err := reader.DedupRuns(ctx)
	if err != nil {
		return Position{}, false, err
	}
	l := lookup{
		stream: stream, cache: cache, reader: reader,
		claims: []Claim{{Entry: Entry{Hash: key}, IsKey: true}}, from: math.MinInt64, to: math.MaxInt64,
	}
	matches, err := l.find(ctx, runs, []Hash{key})
	matches = slices.DeleteFunc(matches, func(m match) bool { return int(m.Partition) != partition })
	if err != nil || len(matches) == 0 {
		return Position{}, false, err
	}
	return slices.MaxFunc(matches, func(a, b match) int { return byTime(a.Entry, b.Entry) }).Position, true, nil
}
