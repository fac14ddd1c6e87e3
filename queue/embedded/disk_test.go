package embedded

import (
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
)

const (
	mb = 1 << 20
	gb = 1 << 30
)

// smallDisk is a disk of 64 MB that holds the queue's real files, and other bytes besides.
func smallDisk(other *atomic.Int64) func(*host) {
	return func(h *host) {
		h.space = func(dir string) (free, total int64, err error) {
			free = 64*mb - other.Load()
			for _, file := range []string{dataFile, dataFile + "-wal"} {
				if info, err := os.Stat(filepath.Join(dir, file)); err == nil {
					free -= info.Size()
				}
			}
			return free, 64 * mb, nil
		}
	}
}

func TestThresholds(t *testing.T) {
	for total, want := range map[int64][2]int64{
		16 * mb:   {4 * mb, 8 * mb},
		64 * mb:   {16 * mb, 32 * mb},
		500 * mb:  {16 * mb, 64 * mb},
		25 * gb:   {512 * mb, 2 * gb},
		2048 * gb: {1 * gb, 4 * gb},
	} {
		reserve, low := thresholds(total)
		assert.Equal(t, want, [2]int64{reserve, low}, "a disk of %d MB", total/mb)
	}
}

func TestFillingTheDiskLeavesRoomToTrim(t *testing.T) {
	f := newFixture(t, smallDisk(new(atomic.Int64)))
	require.False(t, f.log().DiskLow)

	var err error
	for range 64 {
		if err = f.tryAppend(make([]byte, mb)); err != nil {
			break
		}
	}
	require.ErrorIs(t, err, queue.ErrFull)
	require.ErrorIs(t, err, queue.ErrNotQueued)
	require.True(t, f.log().DiskLow)
	free, _, _ := f.host.space(f.dir)
	assert.Greater(t, free, int64(8*mb))

	f.trim(f.log().Partitions[0].High)
	assert.False(t, f.log().DiskLow)
	assert.NoError(t, f.tryAppend(make([]byte, mb)))
}

func TestDiskFilledByOthersRecoversByItself(t *testing.T) {
	var other atomic.Int64
	f := newFixture(t, smallDisk(&other))

	other.Store(40 * mb)
	require.NoError(t, f.Ping(t.Context()))
	assert.True(t, f.log().DiskLow)
	f.fill("a")

	other.Store(50 * mb)
	require.ErrorIs(t, f.Ping(t.Context()), queue.ErrFull)
	require.ErrorIs(t, f.tryAppend([]byte("b")), queue.ErrFull)
	assert.Equal(t, []string{"a"}, f.values(0, 1))

	other.Store(0)
	require.Eventually(t, func() bool { return f.tryAppend([]byte("c")) == nil }, time.Minute, 10*time.Millisecond)
	assert.Equal(t, []string{"a", "c"}, f.values(0, 2))
}

func TestARecordMayUseTheReserve(t *testing.T) {
	var other atomic.Int64
	other.Store(50 * mb)
	f := newFixture(t, smallDisk(&other))
	require.ErrorIs(t, f.tryAppend([]byte("a")), queue.ErrFull)
	require.NoError(t, f.Append(t.Context(), name, []queue.Record{{Value: []byte("b"), UseReserve: true}}))
	assert.Equal(t, []string{"b"}, f.values(0, 1))
}

func TestUnknownSpaceIsNotFull(t *testing.T) {
	for _, fault := range []error{nil, errors.ErrUnsupported} {
		f := newFixture(t, func(h *host) {
			h.space = func(string) (int64, int64, error) { return 0, 0, fault }
		})
		require.NoError(t, f.Ping(t.Context()))
		assert.False(t, f.log().DiskLow)
	}
}

func TestWriteWithNoRoomQueuesNothing(t *testing.T) {
	f := newFixture(t)
	f.configure(`PRAGMA max_page_count = 16`) // SQLite reports this limit as it does ENOSPC.

	err := f.tryAppend(make([]byte, mb))
	require.ErrorIs(t, err, queue.ErrFull)
	require.ErrorIs(t, err, queue.ErrNotQueued)

	f.fill("a")
	f.restart()
	assert.Equal(t, []string{"a"}, f.values(0, f.log().Partitions[0].High))
}
