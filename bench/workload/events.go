package workload

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/google/uuid"
)

const (
	eventCustomers   = 10_000
	usersPerCustomer = 1_000
	// One event in repeatEvery is a copy of one of the repeatReach before it.
	repeatEvery = 50
	repeatReach = 50_000
	// The events' times rise evenly over eventSpan, which crosses the end of a month.
	eventSpan = 4 * time.Hour
)

var (
	eventStart  = time.Date(2026, 3, 31, 22, 0, 0, 0, time.UTC)
	eventModels = []string{"small", "medium", "large", "embedding"}
)

// An Event is a call of a language model, about 220 bytes long as JSON.
type Event struct {
	ID                      uuid.UUID
	Customer, Model         string
	Time                    time.Time
	User, MS, Input, Output int
	// repeat marks a copy of an earlier event.
	repeat bool
}

// Events are in the order in which they are sent.
type Events []Event

// RandomID returns a UUID that depends only on a number, and follows no order.
func RandomID(n int) (id uuid.UUID) {
	random := rand.NewPCG(1, uint64(n))
	binary.BigEndian.PutUint64(id[:8], random.Uint64())
	binary.BigEndian.PutUint64(id[8:], random.Uint64())
	return id
}

// NewEvents returns events from customers that follow Zipf's law. Equal counts give equal events.
func NewEvents(count int) Events {
	random := rand.New(rand.NewPCG(1, 1))
	zipf := rand.NewZipf(random, 1.01, 1, eventCustomers-1)
	customers := make([]string, eventCustomers)
	for i := range customers {
		customers[i] = fmt.Sprintf("customer-%05d", i)
	}
	events := make(Events, count)
	for i := range events {
		if i%repeatEvery == repeatEvery-1 {
			events[i] = events[i-1-random.IntN(min(i, repeatReach))]
			events[i].repeat = true
			continue
		}
		events[i] = Event{
			ID: RandomID(i), Customer: customers[zipf.Uint64()], Model: eventModels[random.IntN(len(eventModels))],
			Time: eventStart.Add(eventSpan / time.Duration(count) * time.Duration(i)).Truncate(time.Millisecond),
			User: random.IntN(usersPerCustomer), MS: 20 + int(400*random.ExpFloat64()), Input: random.IntN(4000), Output: random.IntN(1000),
		}
	}
	return events
}

// Repeats counts the copies.
func (events Events) Repeats() int { return len(events) / repeatEvery }

// CountingRepeats returns the events as a contender sees them that ignores their ids.
func (events Events) CountingRepeats() Events {
	all := slices.Clone(events)
	for i := range all {
		all[i].repeat = false
	}
	return all
}

// WithOwnCustomers returns the events with a customer for each id, so that they make as many rows.
func (events Events) WithOwnCustomers() Events {
	spread := slices.Clone(events)
	for i := range spread {
		spread[i].Customer = hex.EncodeToString(spread[i].ID[:8])
	}
	return spread
}

// JSON returns the events as NDJSON.
func (events Events) JSON() []byte {
	body := make([]byte, 0, 240*len(events))
	for _, e := range events {
		body = fmt.Appendf(body, `{"source":"gw","id":"%s","type":"llm.call","subject":"%s","time":"%s",`+
			`"data":{"model":"%s","user":"u%d","ms":%d,"usage":{"input":%d,"output":%d}}}`+"\n",
			e.ID, e.Customer, e.Time.Format(time.RFC3339Nano), e.Model, e.User, e.MS, e.Input, e.Output)
	}
	return body
}
