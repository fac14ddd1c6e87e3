package dedup

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/service/dedup/deduptest"
	"mergeq/service/mempool"
)

const modelWindow = 900 * time.Microsecond

var errCrash = errors.New("the server crashed")

// A model is a log of ids with the verdicts of a plain map, and a store that has applied some of it.
type model struct {
	t      *testing.T
	random *rand.Rand
	log    []Claim
	// start is the first write that has not been trimmed, and applied the first that has not been applied.
	start, applied int
	ledger         *deduptest.Ledger
	// servers holds each server's cache.
	servers []*Cache
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), ledger: deduptest.New()}
	firstAt := map[Hash]int64{}
	for i := range 4000 {
		c := Claim{Entry: Entry{
			Hash:     HashID(strconv.Itoa(m.random.IntN(1500))),
			Position: Position{Micros: int64(i / 3 * 3), Offset: int64(i / 3), Index: int32(i % 3)},
		}}
		if at, ok := firstAt[c.Hash]; ok && c.Micros-at <= modelWindow.Microseconds() {
			c.Verdict = database.Duplicate
		} else {
			firstAt[c.Hash] = c.Micros
		}
		m.log = append(m.log, c)
	}
	for _, limit := range []int{1 << 20, 2000, 0} {
		cache := NewCache(mempool.New(1<<20), limit)
		cache.sizes = sizes{fanIn: 3, small: 30, sealed: 400, largest: 900, stepPages: 1}
		m.servers = append(m.servers, cache)
	}
	return m
}

func (m *model) anyServer() *Cache { return m.servers[m.random.IntN(len(m.servers))] }

func (m *model) snapshot(ctx context.Context, fn func(context.Context, Reader) error) error {
	return fn(ctx, m.ledger)
}

// claim shows a session the writes [from, to), and checks its verdicts.
func (m *model) claim(s *Session, from, to int) []Claim {
	claims := slices.Clone(m.log[from:to])
	require.NoError(m.t, s.Claim(m.t.Context(), claims))
	for i, c := range claims {
		if c.Verdict != m.log[from+i].Verdict {
			m.t.Fatalf("write %d has the verdict %d", from+i, c.Verdict)
		}
	}
	return claims
}

func (m *model) session(storage Storage) *Session {
	return &Session{Storage: storage, Stream: "s", Window: modelWindow, Cache: m.anyServer()}
}

// batch applies two chunks, may end inside the second, and may be rolled back.
func (m *model) batch() {
	tx := m.ledger.Clone()
	s := m.session(Storage{Ledger: tx})
	middle := min(m.applied+m.random.IntN(20), len(m.log))
	m.claim(s, m.applied, middle)
	if m.random.IntN(3) == 0 {
		require.NoError(m.t, s.Flush(m.t.Context()))
	}
	claims := m.claim(s, middle, min(middle+m.random.IntN(40), len(m.log)))
	kept := m.random.IntN(len(claims) + 1)
	s.Unclaim(claims[kept:])
	require.NoError(m.t, s.Flush(m.t.Context()))
	if m.random.IntN(5) > 0 {
		m.ledger = tx
		m.applied = middle + kept
	}
}

// readAgain replays, fills or reads ahead from some write of the log. None of those may add an entry.
func (m *model) readAgain() {
	from := m.start + m.random.IntN(m.applied-m.start+1)
	before := m.ledger.Entries()
	for _, checkOnly := range []bool{false, true} {
		s := m.session(Storage{Ledger: m.ledger})
		s.CheckOnly = checkOnly
		m.claim(s, from, min(from+50, m.applied))
		require.NoError(m.t, s.Flush(m.t.Context()))
	}
	m.claim(m.session(Storage{Snapshot: m.snapshot}), from, min(from+200, len(m.log)))
	require.Equal(m.t, before, m.ledger.Entries())
}

// seal runs a Sealer. If it is disturbed, it may crash, and anything may happen between its transactions.
func (m *model) seal(disturbed bool) {
	sealer := Sealer{
		Stream: "s", Cache: m.anyServer(), Snapshot: m.snapshot,
		Horizon: time.UnixMicro(m.log[m.start].Micros).Add(-modelWindow),
	}
	sealer.Transact = func(ctx context.Context, fn func(context.Context, Ledger) error) error {
		if disturbed {
			switch m.random.IntN(12) {
			case 0:
				return errCrash
			case 1:
				time.Sleep(2 * abandonedAfter)
				m.seal(false)
			case 2, 3:
				m.batch()
			case 4:
				require.NotErrorIs(m.t, fn(ctx, m.ledger.Clone()), errDamaged) // It loses a conflict, and runs again.
			}
		}
		tx := m.ledger.Clone()
		if err := fn(ctx, tx); err != nil {
			return err
		}
		m.ledger = tx
		return nil
	}
	if err := sealer.Run(m.t.Context()); !errors.Is(err, errCrash) {
		require.NoError(m.t, err)
	}
}

func (m *model) run() {
	backup := *m
	backup.ledger = m.ledger.Clone()
	for m.applied < len(m.log) {
		m.batch()
		switch m.random.IntN(16) {
		case 0, 1, 2:
			m.seal(true)
		case 3, 4:
			m.readAgain()
		case 5:
			m.start = max(m.start, m.applied-1-m.random.IntN(1000))
			time.Sleep(2 * abandonedAfter)
		case 6, 7:
			backup = *m
			backup.ledger = m.ledger.Clone()
		case 8:
			*m = backup // The servers keep their caches.
			m.ledger = backup.ledger.Clone()
		}
	}
}

func TestVerdictsAreThoseOfAMap(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := newModel(t, seed)
				m.run()

				m.start = len(m.log) - 1
				time.Sleep(2 * abandonedAfter)
				for range 10 {
					m.seal(false)
				}
				m.readAgain()
				require.Less(t, m.ledger.Entries(), 1400, "what has expired is gone")
				require.Less(t, len(m.ledger.Runs), 12)
				pages := 0
				for _, run := range m.ledger.Runs {
					require.Equal(t, database.RunLive, run.State)
					pages += run.Pages + 1
				}
				require.Len(t, m.ledger.Pages, pages, "no page outlives its run")
				for _, cache := range m.servers {
					require.LessOrEqual(t, cache.bytes, cache.limit)
				}
			})
		})
	}
}
