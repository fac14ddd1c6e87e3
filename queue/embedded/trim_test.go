package embedded

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/queue"
)

func TestTrimGivesSpaceBack(t *testing.T) {
	f := newFixture(t)
	f.crowd(4, 40, mb)

	f.trim(35)
	assert.Less(t, f.fileSize(dataFile), 6*mb)
	assert.Zero(t, f.fileSize(dataFile+"-wal"))
	assert.Len(t, f.read(35, 40), 5)

	f.trim(40)
	assert.Less(t, f.fileSize(dataFile), 16*pageSize)
}

func TestTrimStepIsBounded(t *testing.T) {
	f := newFixture(t)
	f.crowd(4, 20, mb)

	require.NoError(t, f.store.writeLock.run(t.Context(), func(ctx context.Context) error {
		done, err := f.trimStep(ctx, f.topics[name].partitions[0], 20)
		assert.False(t, done)
		return err
	}))

	f.restart()
	assert.EqualValues(t, deleteSize/mb, f.log().Partitions[0].Low)
	assert.Len(t, f.read(deleteSize/mb, 20), 20-deleteSize/mb)
}

func TestSlowVisitorDoesNotGrowTheWAL(t *testing.T) {
	f := newFixture(t)
	f.fill("a", "b")

	require.NoError(t, f.Read(t.Context(), name, []queue.Span{{To: 2}}, func(queue.Record) error {
		f.crowd(1, 12, mb)
		assert.Less(t, f.fileSize(dataFile+"-wal"), 2*walSize)
		return nil
	}))
}

func TestReadsAndTrimsRaceWithAppends(t *testing.T) {
	const records = 2000
	f := newFixture(t)
	var others errgroup.Group
	for range 3 {
		others.Go(func() error { return f.follow(records) })
	}
	f.crowd(16, records, 5000)
	require.NoError(t, others.Wait())
	assert.Equal(t, queue.Watermarks{Low: records, Stable: records, High: records}, f.log().Partitions[0])
}

// follow reads and trims up to an offset. Being overtaken by another's trim is the only fault allowed.
func (f *fixture) follow(end int64) error {
	for {
		marks := f.Describe(f.t.Context(), name)[0].Partitions[0]
		if marks.Low == end || f.t.Failed() {
			return nil
		}
		if records, err := f.tryRead(marks.Low, marks.High); err != nil {
			assert.ErrorIs(f.t, err, queue.ErrOutOfRange)
		} else {
			assert.Len(f.t, records, int(marks.High-marks.Low))
		}
		if err := f.Trim(f.t.Context(), name, 0, marks.High); err != nil {
			return err
		}
	}
}
