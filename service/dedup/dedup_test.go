package dedup

import (
	"context"
	"encoding/hex"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/service/dedup/deduptest"
	"mergeq/service/mempool"
)

// idClaims returns claims on the ids [from, to), as one record for each thousand would make them.
func idClaims(from, to int) []Claim {
	claims := make([]Claim, 0, to-from)
	for i := from; i < to; i++ {
		position := Position{Micros: int64(i / 1000 * 1000), Offset: int64(i / 1000), Index: int32(i % 1000)}
		claims = append(claims, Claim{Entry: Entry{Hash: HashID(strconv.Itoa(i)), Position: position}})
	}
	return claims
}

func commit(t testing.TB, ledger Ledger, cache *Cache, claims []Claim) {
	s := Session{Storage: Storage{Ledger: ledger}, Stream: "s", Window: time.Hour, Cache: cache}
	require.NoError(t, s.Claim(t.Context(), claims))
	require.NoError(t, s.Flush(t.Context()))
}

// A countingLedger counts the pages and the keys of format 1 that are read.
type countingLedger struct {
	*deduptest.Ledger
	pages, legacyKeys int
}

func (l *countingLedger) LoadDedupPages(ctx context.Context, pages []database.DedupPage) error {
	l.pages += len(pages)
	return l.Ledger.LoadDedupPages(ctx, pages)
}

func (l *countingLedger) LoadDedupEntries(ctx context.Context, entries []*database.DedupEntry) error {
	l.legacyKeys += len(entries)
	return l.Ledger.LoadDedupEntries(ctx, entries)
}

func TestNewIDsAreCheap(t *testing.T) {
	const ids = 100_000
	ledger := &countingLedger{Ledger: deduptest.New()}
	cache := NewCache(mempool.New(CacheBytes), CacheBytes)
	commit(t, ledger, cache, idClaims(0, ids))
	stored := 0
	for _, data := range ledger.Pages {
		stored += len(data)
	}
	assert.Less(t, stored, 32*ids)
	assert.Less(t, cache.bytes, 4*ids)

	commit(t, ledger, cache, idClaims(ids, 2*ids))
	assert.Less(t, ledger.pages, ids/2000)
}

func TestTinyBatchesLeaveFewRuns(t *testing.T) {
	ledger := deduptest.New()
	cache := NewCache(mempool.New(CacheBytes), CacheBytes)
	for i := range 3000 {
		commit(t, ledger, cache, idClaims(i, i+1))
		require.LessOrEqual(t, len(ledger.Runs), 2*defaultSizes.fanIn)
	}
	assert.Equal(t, 3000, ledger.Entries())
}

func TestWithoutAFilterALookupReadsOnePage(t *testing.T) {
	ledger := &countingLedger{Ledger: deduptest.New()}
	commit(t, ledger, nil, idClaims(0, 10_000))
	again := idClaims(77, 78)
	again[0].Offset++
	commit(t, ledger, nil, again)
	assert.Equal(t, database.Duplicate, again[0].Verdict)
	assert.Equal(t, 1, ledger.pages)
}

func TestKeysOfFormat1AreLookedForOnlyWithinTheirWindow(t *testing.T) {
	ledger := &countingLedger{Ledger: deduptest.New()}
	ledger.LegacyKeys["any"] = ""
	ledger.LegacyUntil = time.UnixMicro(0)
	for _, after := range []time.Duration{time.Hour, time.Hour + time.Microsecond} {
		entry := Entry{Hash: HashKey("s", after.String()), Position: Position{Micros: after.Microseconds()}}
		commit(t, ledger, nil, []Claim{{Entry: entry, IsKey: true}})
		assert.Equal(t, 1, ledger.legacyKeys)
	}
}

func TestAFillFindsDuplicatesAfterTheWindowHasShrunk(t *testing.T) {
	copies := func() []Claim {
		claims := make([]Claim, 3)
		for i, at := range []time.Duration{0, 50 * time.Minute, 2 * time.Hour} {
			claims[i].Entry = Entry{Hash: HashID("a"), Position: Position{Micros: at.Microseconds(), Offset: int64(i)}}
		}
		return claims
	}
	ledger := deduptest.New()
	commit(t, ledger, nil, copies())

	fill := Session{Storage: Storage{Ledger: ledger}, Stream: "s", Window: time.Minute, CheckOnly: true}
	for i, want := range []database.Verdict{database.FirstArrival, database.Duplicate, database.FirstArrival} {
		claims := copies()[i : i+1]
		require.NoError(t, fill.Claim(t.Context(), claims))
		assert.Equal(t, want, claims[0].Verdict, "copy %d", i)
	}
}

func TestARetryAndAnUntimedRecordShareTheirEntry(t *testing.T) {
	retry := Entry{Hash: HashID("a"), Position: Position{Micros: 5, Offset: 7}}
	record := Entry{Hash: retry.Hash, Position: retry.Untimed()}
	// The retry comes first if its correction gave the write an id, and a fill then reads the record.
	for _, order := range [][2]Entry{{record, retry}, {retry, record}} {
		ledger := deduptest.New()
		commit(t, ledger, nil, []Claim{{Entry: order[0]}})
		claims := []Claim{{Entry: order[1]}, {Entry: order[1]}}
		claims[1].Offset++
		commit(t, ledger, nil, claims)
		assert.Equal(t, database.FirstArrival, claims[0].Verdict)
		assert.Equal(t, database.Duplicate, claims[1].Verdict)
	}
}

func TestOnlyAnIdleFilterGivesUpItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := mempool.New(2000)
		cache := NewCache(pool, 1500)
		cache.put("a", 1, make(filter, 1000))
		cache.put("b", 2, make(filter, 1000))
		assert.Nil(t, cache.get("b", 2))

		time.Sleep(2 * idleAfter)
		cache.put("b", 2, make(filter, 1000))
		assert.Nil(t, cache.get("a", 1))
		assert.NotNil(t, cache.get("b", 2))

		assert.False(t, pool.Borrow(1000))
		cache.Forget("b")
		assert.True(t, pool.Borrow(2000))
	})
}

func TestTheStoredForm(t *testing.T) {
	// This is the start of the SHA-256 of "\x00a".
	entry := Entry{Hash: HashID("a"), Position: Position{Micros: 3, Offset: -1, Partition: 1, Index: 2}, Digest: 4}
	assert.Equal(t, "022a6979e6dab7aa5ae4c3e5e45f7e97"+"0601020408", hex.EncodeToString(encodePage(nil, []Entry{entry})))

	f := make(filter, 2*blockSize)
	f.add(Hash{hi: 1 << 63, lo: 9 | 2<<42})
	want := make(filter, 2*blockSize)
	want[65] = 2
	for word := 1; word < 7; word++ {
		want[64+8*word] = 1
	}
	want[120] = 4
	assert.Equal(t, want, f)
}

// FuzzPage checks that any page is either refused, or read as entries that can be stored again.
func FuzzPage(f *testing.F) {
	page := encodePage(nil, []Entry{{Position: Position{Micros: -5, Offset: 1 << 40}, Digest: 1 << 63}, {Hash: HashID("a")}})
	f.Add(page)
	f.Add(page[:len(page)-1])
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := decodePage(nil, data)
		if err != nil {
			return
		}
		again, err := decodePage(nil, encodePage(nil, entries))
		require.NoError(t, err)
		require.Equal(t, entries, again)
	})
}

// BenchmarkClaim measures the store's own work for a new id, with filters as large as those of 50 million ids.
func BenchmarkClaim(b *testing.B) {
	const chunk, batch = 5000, 400_000
	ledger := deduptest.New()
	cache := NewCache(mempool.New(CacheBytes), CacheBytes)
	for id := range int64(8) {
		run := database.DedupRun{ID: id, Pages: 6_250_000 / pageEntries, Entries: 6_250_000}
		ledger.Runs[id] = run
		f := make(filter, filterSize(run))
		for i := 0; i < len(f); i += 4 << 10 {
			f[i] = 1 // The system gives a page its memory at the first write.
		}
		cache.put("s", id, f)
	}
	claims := idClaims(0, batch)
	for b.Loop() {
		s := Session{Storage: Storage{Ledger: ledger.Clone()}, Stream: "s", Window: time.Hour, Cache: cache}
		for start := 0; start < batch; start += chunk {
			require.NoError(b, s.Claim(b.Context(), claims[start:start+chunk]))
		}
		require.NoError(b, s.Flush(b.Context()))
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batch), "ns/id")
}
