package access

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A Rate is how many writes a token may make in a period. That many may also come at once. The zero Rate is no limit.
type Rate struct {
	writes int64
	// unit is a key of periods.
	unit string
}

var periods = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour}

// parseRate reads a rate such as "100/s". A bare number is for each second.
func parseRate(text string) (Rate, error) {
	count, unit, hasUnit := strings.Cut(text, "/")
	if !hasUnit {
		unit = "s"
	}
	writes, err := strconv.ParseInt(count, 10, 64)
	if err != nil || writes < 1 || periods[unit] == 0 {
		return Rate{}, errors.New("the rate must be a whole number of writes above 0 for each second, minute or hour: 100/s, 100/m or 100/h")
	}
	return Rate{writes: writes, unit: unit}, nil
}

func (r Rate) String() string { return strconv.FormatInt(r.writes, 10) + "/" + r.unit }

func (r Rate) perSecond() float64 { return float64(r.writes) / periods[r.unit].Seconds() }

// A bucket is a leaky bucket: writes fill it, and it drains at the token's rate. It holds one period's writes.
// A batch may overfill it, so that no batch is too large ever to be sent, and the token then waits that much longer.
// Package golang.org/x/time/rate has no such debt: it refuses whatever exceeds the burst.
type bucket struct {
	mu sync.Mutex
	// level is the writes that it held at the time drained.
	level   float64
	drained time.Time
}

// add puts writes in the bucket if that has the room. Otherwise it returns how long it takes until a new request fits.
func (b *bucket) add(rate Rate, writes int, room float64) (wait time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.level = max(0, b.level-now.Sub(b.drained).Seconds()*rate.perSecond())
	b.drained = now

	free := float64(rate.writes) - b.level
	if free >= room {
		b.level += float64(writes)
		return 0
	}
	const longest = 365 * 24 * time.Hour // A Duration could overflow.
	seconds := min((1-free)/rate.perSecond(), longest.Seconds())
	return max(time.Duration(seconds*float64(time.Second)), time.Millisecond)
}

// Rate returns the token's limit.
func (t *Token) Rate() Rate { return t.rate }

// HasRate reports whether the token has a limit.
func (t *Token) HasRate() bool { return t.bucket != nil }

// ChargeRequest counts a request as one write, and returns 0.
// If the token is past its rate, it counts nothing, and returns how long that will last.
func (t *Token) ChargeRequest() (wait time.Duration) {
	if !t.HasRate() {
		return 0
	}
	return t.bucket.add(t.rate, 1, 1)
}

// ChargeBatch counts the other writes of a request that ChargeRequest has let in. It refuses them, in the same way,
// only if another batch has overfilled the bucket since. So requests that are sent together cannot all run into debt.
func (t *Token) ChargeBatch(writes int) (wait time.Duration) {
	if !t.HasRate() || writes <= 1 {
		return 0
	}
	return t.bucket.add(t.rate, writes-1, 0)
}

// Succeeding returns a copy of the tokens in which each goes on with what the same secret has used of its rate in old.
func (ts Tokens) Succeeding(old Tokens) Tokens {
	buckets := map[secretHash]*bucket{}
	for _, token := range old {
		buckets[token.hash] = token.bucket
	}
	next := slices.Clone(ts)
	for i := range next {
		if used := buckets[next[i].hash]; used != nil && next[i].HasRate() {
			next[i].bucket = used
		}
	}
	return next
}
