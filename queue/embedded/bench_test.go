package embedded

import (
	"bytes"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/queue"
)

const oneWrite = 100 // Bytes.

func BenchmarkAppend(b *testing.B) {
	for _, shape := range []struct {
		name          string
		callers, size int
	}{
		{"alone", 1, oneWrite},
		{"4 callers", 4, oneWrite},
		{"256 callers", 256, oneWrite},
		{"100 KB from 16 callers", 16, 1000 * oneWrite},
	} {
		b.Run(shape.name, func(b *testing.B) {
			f := newFixture(b)
			b.SetBytes(int64(shape.size))
			b.ReportAllocs()
			b.ResetTimer()
			f.crowd(shape.callers, b.N, shape.size)
		})
	}
}

func BenchmarkBacklog(b *testing.B) {
	const records = 2_000_000
	f := newFixture(b)
	f.crowd(256, records, oneWrite)
	read := func(b *testing.B, span queue.Span) {
		require.NoError(b, f.Read(b.Context(), name, []queue.Span{span}, func(queue.Record) error { return nil }))
	}

	b.Run("read 2 million", func(b *testing.B) {
		b.SetBytes(records * oneWrite)
		for b.Loop() {
			read(b, queue.Span{To: records})
		}
	})
	b.Run("read one", func(b *testing.B) {
		for b.Loop() {
			read(b, queue.Span{From: records / 2, To: records/2 + 1})
		}
	})
	b.Run("offset at", func(b *testing.B) {
		at := f.read(records/3, records/3+1)[0].Time.Add(time.Nanosecond)
		for b.Loop() {
			_, err := f.OffsetAt(b.Context(), name, 0, at)
			require.NoError(b, err)
		}
	})
}

// crowd appends records of one size from many callers at once.
func (f *fixture) crowd(callers, records, size int) {
	var group errgroup.Group
	var sent atomic.Int64
	for range callers {
		group.Go(func() error {
			ctx, one := f.t.Context(), []queue.Record{{Value: bytes.Repeat([]byte("x"), size)}}
			for sent.Add(1) <= int64(records) {
				if err := f.Append(ctx, name, one); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(f.t, group.Wait())
}
