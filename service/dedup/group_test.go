package dedup

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/dedup/deduptest"
	"mergeq/service/mempool"
)

func commitInGroup(t *testing.T, ledger Ledger, cache *Cache, claims []Claim) *Group {
	s := Session{Storage: Storage{Ledger: ledger, Group: new(Group)}, Stream: "s", Window: time.Hour, Cache: cache}
	require.NoError(t, s.Claim(t.Context(), claims))
	require.NoError(t, s.Flush(t.Context()))
	return s.Group
}

func TestGroupsLeaveSmallRunsToTheSealer(t *testing.T) {
	const batches = 40
	ledger := deduptest.New()
	cache := NewCache(mempool.New(CacheBytes), CacheBytes)
	for i := range batches {
		commitInGroup(t, ledger, cache, idClaims(i, i+1))
	}
	require.Len(t, ledger.Runs, batches)
	require.True(t, cache.TakeSealDue("s"))

	sealer := Sealer{
		Stream: "s", Cache: cache,
		Snapshot: func(ctx context.Context, fn func(context.Context, Reader) error) error { return fn(ctx, ledger) },
		Transact: func(ctx context.Context, fn func(context.Context, Ledger) error) error { return fn(ctx, ledger) },
	}
	require.NoError(t, sealer.Run(t.Context()))
	assert.Len(t, ledger.Runs, 1)
	assert.Equal(t, batches, ledger.Entries())
}

func TestARecheckFindsAKeyThatCameWithOtherWrites(t *testing.T) {
	key := func(partition int32, digest uint64) []Claim {
		return []Claim{{Entry: Entry{Hash: HashKey("s", "k"), Position: Position{Partition: partition}, Digest: digest}, IsKey: true}}
	}
	for digest, want := range map[uint64]error{1: nil, 2: ErrKeyRaced} {
		// Each ledger is what one transaction sees.
		own, other := deduptest.New(), deduptest.New()
		group := commitInGroup(t, own, nil, key(0, 1))
		commitInGroup(t, other, nil, key(1, digest))
		assert.Equal(t, want, group.Recheck(t.Context(), other, nil, "s"))
	}
}
