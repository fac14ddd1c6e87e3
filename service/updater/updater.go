// Package updater moves checkpoints: it drains queued writes into the database, and
// does all else that must be fenced against that, such as seeks, pauses and trims.
//
// A transaction takes these in order, and gives all of them up before it waits for anything
// else: a place among the retries, if it has met a lock before; its table's turn; one of the
// server's slots; the table's checkpoint in the database; and then the user's rows. Inside a
// transaction memory is only tried for, never waited for.
package updater

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/mempool"
	"mergeq/service/progress"
	"mergeq/target"
)

// DefaultBudget is the size of a batch.
var DefaultBudget = apply.Budget{Bytes: 48 << 20, Time: 5 * time.Second}

const (
	// maxTransactions bounds the connections that updates use.
	maxTransactions = 4
	// maxRetries is how many of those may be tables' further tries at a lock. The rest are kept for healthy tables.
	maxRetries = 2
	// memoryBytes is the updates' share of the server's memory.
	memoryBytes = 320 << 20
	maxAttempts = 5
)

// Config is what an Updater works with.
type Config struct {
	DB      *target.DB
	Queue   queue.Queue
	Catalog *catalog.Catalog
	Board   *progress.Board
	Log     *slog.Logger
	Budget  apply.Budget
	// Guard, if set, is asked before each transaction, and forbids it by returning an error.
	Guard func() error
	// Observe, if set, hears of everything applied or failed, other than dry runs.
	Observe func(Report, error)
}

// An Updater is safe for concurrent use, also with those of other servers.
type Updater struct {
	Config
	slots, retries chan struct{}
	memory         *mempool.Pool

	// life outlasts callers, so that an update finishes even if they hang up.
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	lanes map[string]*lane
}

// A lane is this server's work on one table.
type lane struct {
	// turn lets one transaction at a time wait for the database's lock.
	turn chan struct{}
	// limits are those that the table's last update arrived at, or nil.
	limits atomic.Pointer[limits]
	// queueDown spares direct writes the wait for a queue that has failed.
	queueDown atomic.Bool
	// anyTime and inWindows are the calls that do not, and that do, keep to related tables' windows.
	anyTime, inWindows callQueue
}

// New returns an Updater.
func New(config Config) *Updater {
	u := &Updater{
		Config: config, slots: make(chan struct{}, maxTransactions), retries: make(chan struct{}, maxRetries),
		memory: mempool.New(memoryBytes), lanes: map[string]*lane{},
	}
	u.life, u.end = context.WithCancel(context.Background())
	return u
}

// Close rolls back the batches that are still running, and waits for that.
func (u *Updater) Close() {
	u.mu.Lock()
	u.end()
	u.mu.Unlock()
	u.running.Wait()
}

// background runs fn unless the Updater is closed. Close waits for it.
func (u *Updater) background(fn func(context.Context)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.life.Err() == nil {
		u.running.Go(func() { fn(u.life) })
	}
}

func (u *Updater) lane(name string) *lane {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.lanes[name] == nil {
		u.lanes[name] = &lane{turn: make(chan struct{}, 1)}
	}
	return u.lanes[name]
}

// An event heads each entry of a table's history.
type event struct {
	Kind string    `json:"kind"`
	At   time.Time `json:"at"`
}

func newEvent(kind string) event { return event{kind, now()} }

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }
