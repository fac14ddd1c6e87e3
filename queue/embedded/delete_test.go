package embedded

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/queue"
)

func TestEraseGivesSpaceBack(t *testing.T) {
	f := newFixture(t)
	f.crowd(4, 20, mb)

	f.purge(name)
	assert.Less(t, f.fileSize(dataFile), 16*pageSize)
	assert.NoFileExists(t, f.store.path+"-wal")
	f.restart()
	assert.ErrorIs(t, f.Describe(t.Context(), name)[0].Err, queue.ErrNoTopic)
}

// The topics share pages, between which SQLite moves rows as they are appended and trimmed.
// With this seed it leaves copies in other topics' pages, which secure_delete does not reach.
func TestEraseLeavesNoBytesBehind(t *testing.T) {
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 8))
	f.configure(`PRAGMA synchronous = OFF`)
	topics := []string{"before", "secret", "behind"}
	for _, topic := range topics {
		require.NoError(t, f.Ensure(t.Context(), topic, 2))
	}
	for i := range 6000 {
		topic, partition := topics[random.IntN(3)], random.IntN(2)
		value := strings.Repeat(topic, 2+random.IntN(1<<random.IntN(13)))
		records := []queue.Record{{Partition: partition, Value: []byte(value)}}
		require.NoError(t, f.Append(t.Context(), topic, records))
		if i%100 == 0 {
			require.NoError(t, f.Trim(t.Context(), topic, partition, records[0].Offset/2))
		}
	}
	require.Positive(t, f.occurrences("secret"))
	kept := f.Describe(t.Context(), "before", "behind")

	f.purge("secret")
	assert.Zero(t, f.occurrences("secret"))

	f.restart()
	require.Equal(t, kept, f.Describe(t.Context(), "before", "behind"))
	for i, topic := range []string{"before", "behind"} {
		for number, marks := range kept[i].Partitions {
			span := queue.Span{Partition: number, From: marks.Low, To: marks.High}
			require.NoError(t, f.Read(t.Context(), topic, []queue.Span{span}, func(queue.Record) error { return nil }))
		}
	}
}

func TestRewriteKeepsWhatChangedDuringTheCopy(t *testing.T) {
	f := newFixture(t)
	f.fill("trimmed", "kept")
	path, err := f.store.copySnapshot(t.Context())
	require.NoError(t, err)

	f.fill("appended")
	f.trim(1)
	require.NoError(t, f.Ensure(t.Context(), "created", 1))
	require.NoError(t, f.Append(t.Context(), "created", []queue.Record{{Value: []byte("first")}}))
	require.NoError(t, f.replaceWith(t.Context(), path))
	f.fill("afterwards")
	want := f.Describe(t.Context(), name, "created")

	f.restart()
	assert.Equal(t, want, f.Describe(t.Context(), name, "created"))
	assert.Equal(t, []string{"kept", "appended", "afterwards"}, f.values(1, 4))
	assert.Zero(t, f.occurrences("trimmed"))
	assert.NoDirExists(t, f.store.copyFolder())
}

func TestEraseLeavesTheFileAsItWasMade(t *testing.T) {
	f := newFixture(t)
	f.purge(name)

	var settings string
	require.NoError(t, f.store.writer.QueryRowContext(t.Context(), `
		SELECT concat_ws(' ', page_size, auto_vacuum, journal_mode, synchronous, user_version)
		FROM pragma_page_size, pragma_auto_vacuum, pragma_journal_mode, pragma_synchronous, pragma_user_version`).Scan(&settings))
	assert.Equal(t, fmt.Sprint(pageSize, " 2 wal 2 ", formatVersion), settings)
	info, err := os.Stat(f.store.path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	assert.NoDirExists(t, f.store.copyFolder())
}

func TestOtherTopicsWorkOnDuringDeletes(t *testing.T) {
	f := newFixture(t)
	var want []string
	var deletes errgroup.Group
	var finished atomic.Bool
	deletes.Go(func() error {
		defer finished.Store(true)
		for range 10 {
			if err := errors.Join(f.Ensure(t.Context(), "other", 1), f.Delete(t.Context(), "other"), f.Erase(t.Context())); err != nil {
				return err
			}
		}
		return nil
	})
	for offset := int64(0); !finished.Load(); offset++ {
		want = append(want, fmt.Sprint(offset))
		f.fill(want[offset])
		require.Equal(t, want[offset:], f.values(offset, offset+1))
	}
	require.NoError(t, deletes.Wait())

	f.restart()
	assert.Equal(t, want, f.values(0, f.log().Partitions[0].High))
}

func TestEraseSaysWhenThereIsNoRoom(t *testing.T) {
	var free atomic.Int64
	free.Store(1 << 30)
	f := newFixture(t, func(h *host) {
		h.space = func(string) (int64, int64, error) { return free.Load(), 1 << 30, nil }
	})
	f.fill("secret")

	free.Store(0)
	require.NoError(t, f.Delete(t.Context(), name))
	require.ErrorIs(t, f.Erase(t.Context()), queue.ErrFull)
	free.Store(1 << 30)
	require.NoError(t, f.Erase(t.Context()))
	assert.Zero(t, f.occurrences("secret"))
}

func TestEraseAfterARestartFindsWhatDeleteLeft(t *testing.T) {
	f := newFixture(t)
	f.pack("secret", "secret")
	f.trim(1)
	require.NoError(t, f.Delete(t.Context(), name))
	f.restart()
	require.ErrorIs(t, f.Describe(t.Context(), name)[0].Err, queue.ErrNoTopic)
	require.NoError(t, f.Ensure(t.Context(), name, 1))
	f.fill("new")

	require.NoError(t, f.Erase(t.Context()))
	assert.Zero(t, f.occurrences("secret"))
	f.restart()
	assert.Len(t, f.topics, 1)
	assert.Equal(t, []string{"new"}, f.values(0, 1))
}

func TestDeleteDoesNotWaitForACopy(t *testing.T) {
	f := newFixture(t)
	f.fill("secret")
	require.True(t, f.eraseLock.TryAcquire(1))
	path, err := f.store.copySnapshot(t.Context())
	require.NoError(t, err)

	require.NoError(t, f.Delete(t.Context(), name))
	require.NoError(t, f.Ensure(t.Context(), name, 1))
	f.fill("new")
	require.NoError(t, f.replaceWith(t.Context(), path))
	f.eraseLock.Release(1)

	f.restart()
	assert.Equal(t, []string{"new"}, f.values(0, 1))
	require.NoError(t, f.Erase(t.Context()))
	assert.Zero(t, f.occurrences("secret"))
}

// An idle connection would go on with the old file and the new one's WAL.
func TestEraseKeepsAFileThatAnotherProgramHasOpen(t *testing.T) {
	f := newFixture(t)
	f.fill("before")
	other, err := sql.Open("sqlite3", f.store.path)
	require.NoError(t, err)
	var batches int
	require.NoError(t, other.QueryRowContext(t.Context(), `SELECT count(*) FROM batches`).Scan(&batches))

	require.ErrorIs(t, f.Erase(t.Context()), errForeignReader)
	f.fill("after")
	require.NoError(t, other.Close())
	require.NoError(t, f.Erase(t.Context()))
	f.restart()
	assert.Equal(t, []string{"before", "after"}, f.values(0, 2))
}

func (f *fixture) purge(topic string) {
	require.NoError(f.t, f.Delete(f.t.Context(), topic))
	require.NoError(f.t, f.Erase(f.t.Context()))
}

func (f *fixture) occurrences(text string) (count int) {
	files, err := filepath.Glob(filepath.Join(f.dir, "*"))
	require.NoError(f.t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(f.t, err)
		count += bytes.Count(data, []byte(text))
	}
	return count
}

func TestDeleteRefusesTheAppendsThatWait(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.Ensure(t.Context(), "other", 1))
	f.store.writeLock.lock()
	refused := make(chan error)
	go func() { refused <- f.tryAppend([]byte("secret")) }()
	require.Eventually(t, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.openGroup != nil
	}, time.Minute, time.Millisecond)
	g, _, err := f.joinGroup("other", []queue.Record{{Value: []byte("kept")}}, nil)
	require.NoError(t, err)
	require.NoError(t, f.markDeleted(t.Context(), name))
	f.store.writeLock.unlock()

	err = <-refused
	require.ErrorIs(t, err, queue.ErrNotQueued)
	require.ErrorIs(t, err, queue.ErrNoTopic)
	require.NoError(t, g.awaitCommit(t.Context()))
	assert.Positive(t, f.occurrences("kept"))
	assert.Zero(t, f.occurrences("secret"))
}

func TestATrimInFlightSparesTheNextTopic(t *testing.T) {
	f := newFixture(t)
	f.fill("old")
	old := f.topics[name].partitions[0]
	f.purge(name)
	require.NoError(t, f.Ensure(t.Context(), name, 1))
	require.Equal(t, old.id, f.topics[name].partitions[0].id, "the id is used again")
	f.fill("new")

	err := f.inSteps(t.Context(), func(ctx context.Context) (bool, error) { return f.trimStep(ctx, old, 1) })
	require.ErrorIs(t, err, queue.ErrNoTopic)
	assert.Equal(t, []string{"new"}, f.values(0, 1))
}

func TestAReadInFlightDoesNotSeeTheNextTopic(t *testing.T) {
	f := newFixture(t)
	f.crowd(1, 2, fetchSize)

	err := f.Read(t.Context(), name, []queue.Span{{To: 2}}, func(r queue.Record) error {
		require.Zero(t, r.Offset, "the other topic has the same partition id")
		f.purge(name)
		require.NoError(t, f.Ensure(t.Context(), "other", 1))
		for range 2 {
			require.NoError(t, f.Append(t.Context(), "other", []queue.Record{{Value: []byte("theirs")}}))
		}
		return nil
	})
	require.ErrorIs(t, err, queue.ErrNoTopic)
}
