package client

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func TestABatchLingersFromItsFirstWrite(t *testing.T) {
	faking(t, []reply{accepted}, func(t *testing.T, f *fake) {
		w := f.writer(WriterOptions{BatchBytes: -1, Linger: -1, BufferBytes: -1})
		f.write(w, 1)
		time.Sleep(49 * time.Millisecond)
		f.write(w, 2)
		assert.Empty(t, f.sent())
		time.Sleep(time.Millisecond)
		assert.Equal(t, [][]int{{1, 2}}, f.sent())
		assert.NoError(t, w.Close(t.Context()))
	})
}

func TestAFullBatchLeavesAtOnce(t *testing.T) {
	for size, options := range map[int]WriterOptions{
		10_000: {},
		3:      {BatchBytes: 3 * lineSize},
		2:      {BatchBytes: 3*lineSize - 1},
		4:      {BufferBytes: 4 * lineSize},
	} {
		faking(t, []reply{accepted}, func(t *testing.T, f *fake) {
			w := f.writer(options)
			f.write(w, make([]int, size+1)...)
			assert.Equal(t, [][]int{make([]int, size)}, f.sent())
			assert.Zero(t, time.Since(f.began))
			assert.NoError(t, w.Close(t.Context()))
		})
	}
}

func TestWritesGatherBehindTheRequestInFlight(t *testing.T) {
	faking(t, []reply{after(time.Second, accepted)}, func(t *testing.T, f *fake) {
		w := f.writer(WriterOptions{})
		first := start(func() error { return w.WriteAndWait(t.Context(), numbered{N: 1}) })
		f.write(w, 2)
		time.Sleep(500 * time.Millisecond)
		write := map[string]int{"n": 3}
		require.NoError(t, w.Write(t.Context(), write))
		write["n"] = 4
		assert.Empty(t, first)

		require.NoError(t, w.Flush(t.Context()))
		assert.Equal(t, 2*time.Second, time.Since(f.began))
		assert.NoError(t, <-first)
		assert.Equal(t, [][]int{{1}, {2, 3}}, f.sent())
		assert.Equal(t, "ab", f.keys())
		assert.NoError(t, w.Close(t.Context()))
	})
}

func TestFlushDoesNotWaitForLaterWrites(t *testing.T) {
	faking(t, []reply{after(time.Second, accepted)}, func(t *testing.T, f *fake) {
		w := f.writer(WriterOptions{})
		f.write(w, 1)
		flushed := start(func() error { return w.Flush(t.Context()) })
		f.write(w, 2)
		assert.NoError(t, <-flushed)
		assert.Equal(t, time.Second, time.Since(f.began))
		assert.ErrorIs(t, w.Flush(within(t, time.Millisecond)), context.DeadlineExceeded)
		assert.NoError(t, w.Close(t.Context()))
		assert.Equal(t, [][]int{{1}, {2}}, f.sent())
	})
}

func TestWaitersThatWriteAgainShareTheNextBatch(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // So that no caller can be held up between waking and writing.
	faking(t, []reply{after(time.Millisecond, accepted)}, func(t *testing.T, f *fake) {
		const rounds = 50
		w := f.writer(WriterOptions{})
		var callers sync.WaitGroup
		for range 64 {
			callers.Go(func() {
				for range rounds {
					assert.NoError(t, w.WriteAndWait(t.Context(), numbered{}))
				}
			})
		}
		callers.Wait()
		assert.Less(t, len(f.sent()), rounds+10)
		assert.NoError(t, w.Close(t.Context()))
	})
}

func TestAFullBufferMakesCallersWaitInTurn(t *testing.T) {
	faking(t, []reply{after(time.Second, accepted)}, func(t *testing.T, f *fake) {
		w := f.writer(WriterOptions{BufferBytes: 3 * lineSize})
		f.write(w, 1, 2)
		large := start(func() error { return w.Write(t.Context(), numbered{N: 3, Pad: strings.Repeat("x", 100)}) })
		assert.ErrorIs(t, w.Write(within(t, time.Millisecond), numbered{N: 9}), context.DeadlineExceeded, "it fits, but is not next")
		assert.Empty(t, large)

		assert.NoError(t, <-large, "a write that is larger than the buffer gets in when that is empty")
		assert.ErrorIs(t, w.Write(within(t, 500*time.Millisecond), numbered{N: 9}), context.DeadlineExceeded, "the batch in flight counts")
		f.write(w, 4)
		assert.NoError(t, w.Close(t.Context()))
		assert.Equal(t, [][]int{{1, 2}, {3}, {4}}, f.sent())
	})
}

func TestAWaiterGetsItsOwnErrorAndNoOther(t *testing.T) {
	faking(t, []reply{after(time.Second, accepted), invalid(0, 2), accepted}, func(t *testing.T, f *fake) {
		w := f.writer(WriterOptions{})
		start(func() error { return w.WriteAndWait(t.Context(), numbered{N: 0}) })
		f.write(w, 1)
		good := start(func() error { return w.WriteAndWait(t.Context(), numbered{N: 2}) })
		assert.EqualError(t, w.WriteAndWait(t.Context(), numbered{N: 3}), "1 write not queued: secret 2")
		assert.NoError(t, <-good)
		assert.NoError(t, w.Close(t.Context()))
		assert.Equal(t, []string{"[1] not queued"}, f.failures())
	})
}

func TestAWaiterThatLeavesHandsItsWriteToOnError(t *testing.T) {
	faking(t, []reply{after(time.Second, forbidden), accepted}, func(t *testing.T, f *fake) {
		w := f.writer(WriterOptions{})
		var left *WriteError
		require.ErrorAs(t, w.WriteAndWait(within(t, time.Millisecond), numbered{N: 1}), &left)
		assert.True(t, left.Unknown)
		assert.ErrorIs(t, left, context.DeadlineExceeded)
		assert.NoError(t, w.WriteAndWait(t.Context(), numbered{N: 2}), "the writer goes on after a refusal")
		assert.NoError(t, w.Close(t.Context()))
		assert.Equal(t, []string{"[1] not queued"}, f.failures())
	})
}

func TestAPanicInOnErrorIsLogged(t *testing.T) {
	log := captureLog(t)
	faking(t, []reply{invalid(0, 1), accepted}, func(t *testing.T, f *fake) {
		w := f.client().NewWriter("t", WriterOptions{OnError: func(*WriteError) { panic("oops") }})
		f.write(w, 1, 2)
		assert.NoError(t, w.Flush(t.Context()))
		assert.NoError(t, w.WriteAndWait(t.Context(), numbered{N: 3}))
		assert.NoError(t, w.Close(t.Context()))
	})
	assert.Equal(t, 2, strings.Count(log.String(), "panic=oops"))
}

func TestOnErrorWritesAgainFromAGoroutine(t *testing.T) {
	faking(t, []reply{forbidden, accepted}, func(t *testing.T, f *fake) {
		var w *Writer
		var again sync.WaitGroup
		w = f.client().NewWriter("t", WriterOptions{BufferBytes: lineSize, OnError: func(err *WriteError) {
			again.Go(func() { assert.NoError(t, w.WriteAndWait(t.Context(), err.Writes[0])) })
		}})
		f.write(w, 1)
		assert.NoError(t, w.Flush(t.Context()))
		again.Wait()
		assert.NoError(t, w.Close(t.Context()))
		assert.Equal(t, [][]int{{1}, {1}}, f.sent())
	})
}

func TestSendingAndClosingWaitForOnError(t *testing.T) {
	faking(t, []reply{invalid(0, 1), accepted}, func(t *testing.T, f *fake) {
		w := f.client().NewWriter("t", WriterOptions{OnError: func(*WriteError) { time.Sleep(time.Hour) }})
		f.write(w, 1, 2)
		assert.ErrorIs(t, w.Flush(within(t, time.Second)), context.DeadlineExceeded)
		f.write(w, 3)

		var left *CloseError
		require.ErrorAs(t, w.Close(within(t, time.Second)), &left)
		assert.Equal(t, []int{3}, numbersOf(left.Unsent))
		assert.Equal(t, 2*time.Hour, time.Since(f.began), "both calls were made, one after the other")
	})
}

func TestAWaiterThatLeavesDuringOnErrorTakesItsError(t *testing.T) {
	faking(t, []reply{forbidden}, func(t *testing.T, f *fake) {
		w := f.client().NewWriter("t", WriterOptions{OnError: func(err *WriteError) {
			assert.Equal(t, []int{1}, numbersOf(err.Writes))
			time.Sleep(time.Hour)
		}})
		f.write(w, 1)
		assert.EqualError(t, w.WriteAndWait(within(t, time.Second), numbered{N: 2}), "1 write not queued: no")
		assert.NoError(t, w.Close(t.Context()))
	})
}

func TestWithoutOnErrorTheNextFlushOrCloseFails(t *testing.T) {
	log := captureLog(t)
	faking(t, []reply{invalid(1), forbidden}, func(t *testing.T, f *fake) {
		w := f.client().NewWriter("t", WriterOptions{})
		f.write(w, 1, 2, 3)
		assert.EqualError(t, w.Flush(t.Context()), "3 writes failed; the first failure: 1 write not queued: secret 1")
		assert.NoError(t, w.Flush(t.Context()))
		f.write(w, 4)
		var failed *FlushError
		require.ErrorAs(t, w.Close(t.Context()), &failed)
		assert.Equal(t, []int{4}, numbersOf(failed.First.Writes))
	})
	assert.Contains(t, log.String(), "table=t writes=3 outcome_unknown=false status=422 code=invalid_write")
	assert.NotContains(t, log.String(), "secret")
}

func TestCloseReturnsWhatIsLeftAtItsDeadline(t *testing.T) {
	for name, c := range map[string]struct {
		replies         []reply
		unsent, unknown []int
	}{
		"unreachable":       {[]reply{unreachable}, []int{1, 2, 3}, nil},
		"frozen":            {[]reply{frozen}, []int{3}, []int{1, 2}},
		"in doubt":          {[]reply{lost, unreachable}, []int{3}, []int{1, 2}},
		"between halves":    {[]reply{after(time.Millisecond, tooLarge), accepted, frozen}, []int{3}, []int{2}},
		"after a bad write": {[]reply{invalid(0), notQueued}, []int{2, 3}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			faking(t, c.replies, func(t *testing.T, f *fake) {
				w := f.writer(WriterOptions{BatchBytes: 2 * lineSize, BufferBytes: 3 * lineSize})
				f.write(w, 1, 2)
				waiting := start(func() error { return w.WriteAndWait(t.Context(), numbered{N: 3}) })
				blocked := start(func() error { return w.Write(t.Context(), numbered{N: 4}) })
				flushing := start(func() error { return w.Flush(t.Context()) })

				var left *CloseError
				require.ErrorAs(t, w.Close(within(t, time.Second)), &left)
				assert.Equal(t, time.Second, time.Since(f.began))
				assert.ErrorIs(t, left, context.DeadlineExceeded)
				assert.Equal(t, c.unsent, numbersOf(left.Unsent))
				assert.Equal(t, c.unknown, numbersOf(left.Unknown))
				assert.ErrorContains(t, <-waiting, "1 write not queued")
				assert.ErrorIs(t, <-blocked, ErrClosed)
				assert.ErrorIs(t, <-flushing, ErrClosed)
				assert.NoError(t, w.Close(t.Context()))
			})
		})
	}
}

func TestAClosedWriterTakesNoWrite(t *testing.T) {
	faking(t, []reply{accepted}, func(t *testing.T, f *fake) {
		w := f.writer(WriterOptions{})
		synctest.Wait()
		assert.NoError(t, w.Close(within(t, 0)), "nothing is left, so no time is needed")
		assert.ErrorIs(t, w.Write(t.Context(), numbered{}), ErrClosed)
		assert.ErrorIs(t, w.WriteAndWait(t.Context(), numbered{}), ErrClosed)
		assert.NoError(t, w.Flush(t.Context()))
		assert.Empty(t, f.sent())
	})
}
