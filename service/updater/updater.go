// Package updater moves checkpoints: it drains queued writes into the database, and
// does all else that must be fenced against that, such as seeks, pauses and trims.
package updater

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/progress"
	"mergeq/target"
)

// DefaultBudget is the size of a batch.
var DefaultBudget = apply.Budget{Bytes: 48 << 20, Time: 5 * time.Second}

const (
	// maxTransactions bounds the memory and connections that updates use.
	maxTransactions = 4
	maxAttempts     = 5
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
	slots chan struct{}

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
	// busy and next belong to Updater.mu. next is the update that callers can still join.
	busy bool
	next *call
	// queueDownUntil spares direct writes the wait for a queue that has just failed. It belongs to Updater.mu.
	queueDownUntil time.Time
}

// New returns an Updater.
func New(config Config) *Updater {
	u := &Updater{Config: config, slots: make(chan struct{}, maxTransactions), lanes: map[string]*lane{}}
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

func (u *Updater) lane(name string) *lane {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.lanes[name] == nil {
		u.lanes[name] = &lane{turn: make(chan struct{}, 1)}
	}
	return u.lanes[name]
}

// ErrRollBack makes Transact roll back and return nil.
var ErrRollBack = errors.New("roll back")

// Transact runs fn with a table's entry locked, commits, and then advances the offset store.
// fn runs again if the transaction loses to another.
func (u *Updater) Transact(ctx context.Context, name string, fn func(context.Context, *target.Tx) error) error {
	for attempt := 1; ; attempt++ {
		checkpoint, err := u.attempt(ctx, name, fn)
		switch {
		case err == nil:
			u.Board.Post(context.WithoutCancel(ctx), name, checkpoint)
			return nil
		case errors.Is(err, ErrRollBack):
			return nil
		case !errors.Is(err, target.ErrConflict) || attempt == maxAttempts:
			return err
		}
	}
}

func (u *Updater) attempt(ctx context.Context, name string, fn func(context.Context, *target.Tx) error) (*target.Checkpoint, error) {
	for _, semaphore := range []chan struct{}{u.lane(name).turn, u.slots} {
		select {
		case semaphore <- struct{}{}:
			defer func() { <-semaphore }() // Both are held until the transaction ends.
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if u.Guard != nil {
		if err := u.Guard(); err != nil {
			return nil, err
		}
	}
	ctx, cancel := target.Watch(ctx)
	defer cancel()
	tx, err := u.DB.Begin(ctx, name)
	if err != nil {
		return nil, err
	}
	defer tx.Release()
	if err := fn(ctx, tx); err != nil {
		return nil, err
	}
	return &tx.Checkpoint, tx.Commit(ctx)
}

// transactOn is Transact for a table that must be declared.
func (u *Updater) transactOn(ctx context.Context, name string, fn func(context.Context, *target.Tx, *catalog.Table) error) error {
	if _, err := u.Catalog.Get(ctx, name); err != nil {
		return err
	}
	return u.Transact(ctx, name, func(ctx context.Context, tx *target.Tx) error {
		t, err := u.Catalog.Adopt(&tx.Entry)
		if err != nil {
			return err
		}
		return fn(ctx, tx, t)
	})
}

// An event heads each entry of a table's history.
type event struct {
	Kind string    `json:"kind"`
	At   time.Time `json:"at"`
}

func newEvent(kind string) event { return event{kind, now()} }

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }
