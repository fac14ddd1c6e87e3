package inspect

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"mergeq/service/catalog"
)

const (
	// maxReaders is how many reads of rows, and how many of records, fetch from a back end at once.
	// A driver holds each row or record before its size is known, so only their number bounds that memory.
	maxReaders = 4
	// firstRowPatience is how long a read keeps one of those slots while no row arrives.
	firstRowPatience = time.Second
)

// These are for the whole process, as the bound on memory is.
var (
	rowReaders    = semaphore.NewWeighted(maxReaders)
	recordReaders = semaphore.NewWeighted(maxReaders)
	// slowReaders is the part of rowReaders that reads may hold beyond firstRowPatience.
	slowReaders  = semaphore.NewWeighted(maxReaders / 2)
	tableReaders = tableLimiter{tables: map[string]*tableSlots{}}
)

// Pending reads have slots of their own, because they wait for memory while they hold one.
// Other reads do the opposite, so sharing slots with them could end in a deadlock.
var (
	pendingReaders      = semaphore.NewWeighted(maxReaders)
	tablePendingReaders = tableLimiter{tables: map[string]*tableSlots{}}
)

var errNoRowYet = errors.New("no row has arrived yet")

// A fetchFunc reads some of a table's rows. If that can take long, it calls arrived at each row.
type fetchFunc func(ctx context.Context, t *catalog.Stream, arrived func()) error

// fetchRows runs fetch, once or twice, with the table's current definition.
//
// A table that is locked, as by ALTER TABLE, must not hold up the reads of other tables. Its reads
// mostly wait in Catalog.Fresh, where tableReaders keeps them from taking all of the database's
// connections. One that meets a lock only in fetch gives up its slot, and starts again as a slow read.
func (s *Service) fetchRows(ctx context.Context, name string, fetch fetchFunc) error {
	release, err := tableReaders.acquire(ctx, name)
	if err != nil {
		return err
	}
	defer release()
	t, err := s.catalog.Fresh(ctx, name)
	if err != nil {
		return err
	}
	if err := fetchPromptly(ctx, t, fetch); !errors.Is(err, errNoRowYet) {
		return err
	}
	// The holder of the lock may change the table.
	t, err = s.catalog.Fresh(ctx, name)
	if err != nil {
		return err
	}
	return fetchSlowly(ctx, t, fetch)
}

// fetchPromptly returns errNoRowYet if firstRowPatience passes before a row arrives.
func fetchPromptly(ctx context.Context, t *catalog.Stream, fetch fetchFunc) error {
	if err := rowReaders.Acquire(ctx, 1); err != nil {
		return err
	}
	defer rowReaders.Release(1)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(firstRowPatience, func() { cancel(errNoRowYet) })
	defer timer.Stop()
	err := fetch(ctx, t, sync.OnceFunc(func() { timer.Stop() }))
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func fetchSlowly(ctx context.Context, t *catalog.Stream, fetch fetchFunc) error {
	if err := slowReaders.Acquire(ctx, 1); err != nil {
		return err
	}
	defer slowReaders.Release(1)
	if err := rowReaders.Acquire(ctx, 1); err != nil {
		return err
	}
	defer rowReaders.Release(1)
	return fetch(ctx, t, func() {})
}

// A tableLimiter lets maxReaders reads of each table run at once.
type tableLimiter struct {
	mu sync.Mutex
	// tables holds only those that are being read, since a request can name any table.
	tables map[string]*tableSlots
}

type tableSlots struct {
	*semaphore.Weighted
	// users counts the reads that hold a slot or wait for one.
	users int
}

func (l *tableLimiter) acquire(ctx context.Context, name string) (release func(), err error) {
	slots := l.addUsers(name, 1)
	if err := slots.Acquire(ctx, 1); err != nil {
		l.addUsers(name, -1)
		return nil, err
	}
	return func() {
		slots.Release(1)
		l.addUsers(name, -1)
	}, nil
}

func (l *tableLimiter) addUsers(name string, users int) *tableSlots {
	l.mu.Lock()
	defer l.mu.Unlock()
	slots := l.tables[name]
	if slots == nil {
		slots = &tableSlots{Weighted: semaphore.NewWeighted(maxReaders)}
		l.tables[name] = slots
	}
	slots.users += users
	if slots.users == 0 {
		delete(l.tables, name)
	}
	return slots
}
