package inspect

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// maxReaders is how many reads of each kind fetch from a back end at once.
// A driver holds each row or record before its size is known, so only their number bounds that memory.
const maxReaders = 4

// readSlots bounds the reads that run at once. A read takes the slots that it needs in the order of these fields.
type readSlots struct {
	// rowsOfTable keeps the reads of a table that is locked from taking all of the database's connections.
	rowsOfTable *tableSlots
	// slowRows bounds how many of the slots in rows are held by reads that have outlasted firstRowTimeout.
	slowRows *semaphore.Weighted
	rows     *semaphore.Weighted

	// Reads of pending rows have slots of their own, because they wait for memory while they hold one.
	// Other reads wait for a slot while they hold memory, so sharing slots could end in a deadlock.
	pendingOfTable *tableSlots
	pending        *semaphore.Weighted

	records *semaphore.Weighted
}

func newReadSlots() readSlots {
	return readSlots{
		rowsOfTable:    newTableSlots(),
		slowRows:       semaphore.NewWeighted(maxReaders / 2),
		rows:           semaphore.NewWeighted(maxReaders),
		pendingOfTable: newTableSlots(),
		pending:        semaphore.NewWeighted(maxReaders),
		records:        semaphore.NewWeighted(maxReaders),
	}
}

// tableSlots gives each table maxReaders slots. It is safe for concurrent use.
type tableSlots struct {
	// mu guards byName and each semaphore's users.
	mu sync.Mutex
	// byName holds only the tables that are being read, since a request can name any table.
	byName map[string]*tableSemaphore
}

type tableSemaphore struct {
	*semaphore.Weighted
	// users counts the reads that hold a slot or wait for one.
	users int
}

func newTableSlots() *tableSlots { return &tableSlots{byName: map[string]*tableSemaphore{}} }

// acquire waits for one of a table's slots.
func (t *tableSlots) acquire(ctx context.Context, name string) (release func(), err error) {
	slots := t.addUser(name)
	if err := slots.Acquire(ctx, 1); err != nil {
		t.removeUser(name)
		return nil, err
	}
	return func() {
		slots.Release(1)
		t.removeUser(name)
	}, nil
}

func (t *tableSlots) addUser(name string) *tableSemaphore {
	t.mu.Lock()
	defer t.mu.Unlock()
	slots := t.byName[name]
	if slots == nil {
		slots = &tableSemaphore{Weighted: semaphore.NewWeighted(maxReaders)}
		t.byName[name] = slots
	}
	slots.users++
	return slots
}

func (t *tableSlots) removeUser(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	slots := t.byName[name]
	slots.users--
	if slots.users == 0 {
		delete(t.byName, name)
	}
}
