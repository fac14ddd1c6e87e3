package checkpoint

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"mergeq/database"
	"mergeq/service/catalog"
)

const (
	// MaxTransactions is how many transactions one server runs at once on whole streams.
	MaxTransactions = 4
	// MaxGroupTransactions is how many it runs besides on groups of partitions. The two leave some connections for reads.
	MaxGroupTransactions = 8
	// maxRetrying is how many of MaxTransactions may be retries after meeting a lock. The rest are kept for healthy streams.
	maxRetrying = 2
)

// LockerConfig is what a Locker works with.
type LockerConfig struct {
	DB        *database.DB
	Catalog   *catalog.Catalog
	Publisher *Publisher
	// Guard is asked before each transaction, and forbids it by returning an error.
	Guard func() error
	Log   *slog.Logger
}

// A Locker runs the transactions that hold a stream's checkpoint.
// It is safe for concurrent use, also with those of other servers.
type Locker struct {
	db        *database.DB
	catalog   *catalog.Catalog
	publisher *Publisher
	guard     func() error
	log       *slog.Logger

	slots, retrySlots, groupSlots *semaphore.Weighted

	mu sync.Mutex
	// turns has a semaphore for each stream. Only the transaction that holds it waits for the stream's lock in the
	// database, so the others take up no slot. One on the whole stream acquires wholeTurn, and one on a group acquires
	// 1.
	turns map[string]*semaphore.Weighted
}

// NewLocker returns a Locker.
func NewLocker(config LockerConfig) *Locker {
	return &Locker{
		db: config.DB, catalog: config.Catalog, publisher: config.Publisher, guard: config.Guard, log: config.Log,
		slots:      semaphore.NewWeighted(MaxTransactions),
		retrySlots: semaphore.NewWeighted(maxRetrying),
		groupSlots: semaphore.NewWeighted(MaxGroupTransactions),
		turns:      map[string]*semaphore.Weighted{},
	}
}

// A Tx is a database transaction that holds one stream's checkpoint, and the slots that it took on the way.
type Tx struct {
	*database.Tx
	publisher *Publisher
	retry     *Retry
	// isGroup is set if the transaction holds only some partitions.
	isGroup bool
	// releases gives back what the transaction holds, and is in the order that it was taken.
	releases []func()
}

// Begin locks a stream's checkpoint. The caller must Release the transaction, and use the returned
// context in it. After an error of Begin or of the transaction, retry says whether to begin again.
func (l *Locker) Begin(ctx context.Context, name string, retry *Retry) (context.Context, *Tx, error) {
	tx := &Tx{publisher: l.publisher, retry: retry}
	ctx, err := l.lock(ctx, name, tx)
	if err != nil {
		tx.Release()
		return nil, nil, err
	}
	return ctx, tx, nil
}

// lock takes what a transaction needs, in the package's lock order.
func (l *Locker) lock(ctx context.Context, name string, tx *Tx) (context.Context, error) {
	shares := []share{{l.turn(name), wholeTurn}, {l.slots, 1}}
	if tx.retry.blocked() {
		shares = slices.Insert(shares, 0, share{l.retrySlots, 1})
	}
	if err := l.admit(ctx, tx, shares...); err != nil {
		return nil, err
	}
	if tx.retry.blocked() {
		askWho := func(ctx context.Context) (string, error) { return l.db.Blocker(ctx, name) }
		tx.onRelease(tx.retry.findBlocker(ctx, askWho))
	}

	locked, err := l.db.Begin(ctx, name)
	if err != nil {
		return nil, err
	}
	tx.Tx = locked
	tx.onRelease(locked.Release)
	return locked.Context(), nil
}

// BeginGroup is Begin for some of a stream's partitions, under the contract of database.DB.BeginGroup.
func (l *Locker) BeginGroup(ctx context.Context, name string, partitions []int) (context.Context, *Tx, error) {
	tx := &Tx{publisher: l.publisher, retry: new(Retry), isGroup: true}
	err := l.admit(ctx, tx, share{l.turn(name), 1}, share{l.groupSlots, 1})
	if err == nil {
		tx.Tx, err = l.db.BeginGroup(ctx, name, partitions)
	}
	if err != nil {
		tx.Release()
		return nil, nil, err
	}
	tx.onRelease(tx.Tx.Release)
	return tx.Context(), tx, nil
}

// A share is an amount to acquire from a semaphore.
type share struct {
	of     *semaphore.Weighted
	weight int64
}

// wholeTurn is the size of a stream's turn. Its waiters are served in order, so groups cannot starve one that wants it all.
const wholeTurn = MaxGroupTransactions

// admit takes some shares for a transaction, in order, and then asks the guard.
func (l *Locker) admit(ctx context.Context, tx *Tx, shares ...share) error {
	for _, s := range shares {
		if err := s.of.Acquire(ctx, s.weight); err != nil {
			return err
		}
		tx.onRelease(func() { s.of.Release(s.weight) })
	}
	return l.guard()
}

func (l *Locker) turn(name string) *semaphore.Weighted {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.turns[name] == nil {
		l.turns[name] = semaphore.NewWeighted(wholeTurn)
	}
	return l.turns[name]
}

func (tx *Tx) onRelease(release func()) { tx.releases = append(tx.releases, release) }

// Release rolls back, unless Commit succeeded, and gives up every lock. Further calls do nothing.
func (tx *Tx) Release() {
	for _, release := range slices.Backward(tx.releases) {
		release()
	}
	tx.releases = nil
}

// Commit commits, gives up every lock, and then publishes the offsets.
func (tx *Tx) Commit(ctx context.Context) error {
	err := tx.Tx.Commit(ctx)
	tx.Release()
	if err != nil {
		return err
	}
	tx.retry.conflicts = 0
	if tx.isGroup {
		tx.publisher.publishInOrder(context.WithoutCancel(ctx), tx.Name, &tx.Checkpoint)
	} else {
		tx.publisher.publish(context.WithoutCancel(ctx), tx.Name, &tx.Checkpoint)
	}
	return nil
}

// ErrRollBack makes Transact roll back and return nil.
var ErrRollBack = errors.New("roll back")

// A TxFunc is the body of a transaction. It runs again if the transaction loses to another or finds a row locked.
type TxFunc func(context.Context, *database.Tx) error

// Transact runs fn between Begin and Commit, as often as it takes.
func (l *Locker) Transact(ctx context.Context, name string, fn TxFunc) error {
	return l.TransactWith(ctx, name, new(Retry), fn)
}

// TransactWith is Transact under the caller's Retry.
func (l *Locker) TransactWith(ctx context.Context, name string, retry *Retry, fn TxFunc) error {
	for {
		err := l.transactOnce(ctx, name, retry, fn)
		if err == nil || errors.Is(err, ErrRollBack) {
			return nil
		}
		if err := retry.After(ctx, err); err != nil {
			return err
		}
	}
}

func (l *Locker) transactOnce(ctx context.Context, name string, retry *Retry, fn TxFunc) error {
	ctx, tx, err := l.Begin(ctx, name, retry)
	if err != nil {
		return err
	}
	defer tx.Release()
	if err := fn(ctx, tx.Tx); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// TransactOn is Transact for a stream that must exist, though it may be withdrawn.
// fn is given the stream as it is declared under the lock.
func (l *Locker) TransactOn(ctx context.Context, name string, fn func(context.Context, *database.Tx, *catalog.Stream) error) error {
	// Locking an unknown name would create an entry for it.
	if _, err := l.catalog.GetOrWithdrawn(ctx, name); err != nil {
		return err
	}
	return l.Transact(ctx, name, func(ctx context.Context, tx *database.Tx) error {
		stream, err := l.catalog.FromEntry(&tx.Entry)
		if err != nil {
			return err
		}
		return fn(ctx, tx, stream)
	})
}

// storeFailureTimeout is short, since the failure may be the database's own.
const storeFailureTimeout = time.Second

// RecordFailure publishes why a stream cannot be updated. It also stores that in the
// checkpoint, so that it outlasts the offset store. The next batch that commits removes it.
func (l *Locker) RecordFailure(ctx context.Context, name string, cause error) {
	l.publisher.PublishFailure(ctx, name, cause)

	failure := failureOf(cause)
	ctx, cancel := context.WithTimeout(ctx, storeFailureTimeout)
	defer cancel()
	err := l.Transact(ctx, name, func(_ context.Context, tx *database.Tx) error {
		if tx.Checkpoint.Failure == failure {
			return ErrRollBack
		}
		tx.Checkpoint.Failure = failure
		return nil
	})
	if err != nil {
		l.log.Debug("failure not stored", "table", name, "error", err)
	}
}
