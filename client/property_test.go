package client

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	callers         = 4
	writesPerCaller = 100
)

func isBad(n int) bool { return n%17 == 0 }

// A flakyServer queues the first request under each key, as mergeq in effect does, and fails at random.
type flakyServer struct {
	random    *rand.Rand
	maxWrites int
	keys      map[string]bool
	queued    []int
}

func (s *flakyServer) reply(r try) (*http.Response, error) {
	return after(time.Duration(s.random.IntN(20))*time.Millisecond, s.decide(r))(r)
}

func (s *flakyServer) decide(r try) reply {
	if s.random.IntN(4) == 0 {
		return s.pick(unreachable, lost, notQueued, forbidden, status(429, "", "Retry-After", "1"), status(200, "<html>"))
	}
	if len(r.numbers) > s.maxWrites {
		return tooLarge
	}
	var bad []int
	for position, n := range r.numbers {
		if isBad(n) {
			bad = append(bad, position)
		}
	}
	if len(bad) > 0 {
		return invalid(bad...)
	}
	if !s.keys[r.key] {
		s.keys[r.key] = true
		s.queued = append(s.queued, r.numbers...)
	}
	if s.random.IntN(4) == 0 {
		return s.pick(lost, maybeQueued, status(502, ""), frozen)
	}
	return accepted
}

func (s *flakyServer) pick(replies ...reply) reply { return replies[s.random.IntN(len(replies))] }

// outcomes are what a program was told of each write. A write with none was acknowledged.
type outcomes struct {
	mu   sync.Mutex
	told map[int][]string
}

func (o *outcomes) add(outcome string, numbers ...int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, n := range numbers {
		o.told[n] = append(o.told[n], outcome)
	}
}

func (o *outcomes) addError(err *WriteError) {
	if err.Unknown {
		o.add("unknown", numbersOf(err.Writes)...)
	} else {
		o.add("not queued", numbersOf(err.Writes)...)
	}
}

func TestEachWriteIsQueuedOrReportedOnceAndInOrder(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		server := &flakyServer{random: random, maxWrites: 1 + random.IntN(40), keys: map[string]bool{}}
		results := &outcomes{told: map[int][]string{}}
		options := WriterOptions{
			BatchBytes: 1 + random.IntN(400), BufferBytes: 1 + random.IntN(1000),
			RetryFor: time.Duration(1+random.IntN(200)) * time.Second, OnError: results.addError,
		}
		closeWithin := time.Duration(random.IntN(2000)) * time.Millisecond
		faking(t, []reply{server.reply}, func(t *testing.T, f *fake) {
			w := f.client().NewWriter("t", options)
			var running sync.WaitGroup
			for caller := range callers {
				running.Go(func() { writeAtRandom(t, w, caller, rand.New(rand.NewPCG(seed, uint64(1+caller))), results) })
			}
			running.Wait()
			if left, ok := errors.AsType[*CloseError](w.Close(within(t, closeWithin))); ok {
				results.add("not queued", numbersOf(left.Unsent)...)
				results.add("unknown", numbersOf(left.Unknown)...)
			}
			require.NoError(t, w.Close(t.Context()))
			audit(t, fmt.Sprint("seed ", seed), server.queued, results.told)
		})
	}
}

func writeAtRandom(t *testing.T, w *Writer, caller int, random *rand.Rand, results *outcomes) {
	for i := range writesPerCaller {
		write := numbered{N: caller*writesPerCaller + i}
		switch random.IntN(20) {
		case 0:
			assert.NoError(t, w.Flush(t.Context()))
		case 1:
			time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
		}
		if random.IntN(10) > 0 {
			assert.NoError(t, w.Write(t.Context(), write))
		} else if err := w.WriteAndWait(t.Context(), write); err != nil {
			failed, _ := errors.AsType[*WriteError](err)
			assert.Equal(t, []int{write.N}, numbersOf(failed.Writes))
			results.addError(failed)
		}
	}
}

func audit(t *testing.T, name string, queued []int, told map[int][]string) {
	times := map[int]int{}
	var byCaller [callers][]int
	for _, n := range queued {
		times[n]++
		byCaller[n/writesPerCaller] = append(byCaller[n/writesPerCaller], n)
	}
	for _, numbers := range byCaller {
		require.True(t, slices.IsSorted(numbers), "%s: out of order: %v", name, numbers)
	}
	allowed := []string{"1 []", "0 [not queued]", "0 [unknown]", "1 [unknown]"}
	for n := range callers * writesPerCaller {
		require.Contains(t, allowed, fmt.Sprint(times[n], told[n]), "%s: how often write %d was queued, and its errors", name, n)
	}
}
