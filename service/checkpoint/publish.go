package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"mergeq/database"
	"mergeq/offsetstore"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/fault"
)

// fallbackTimeout bounds how long a dashboard waits for the database.
const fallbackTimeout = 3 * time.Second

// PublisherConfig is what a Publisher works with.
type PublisherConfig struct {
	DB      *database.DB
	Offsets offsetstore.Store
	Queue   queue.Queue
	Catalog *catalog.Catalog
	Log     *slog.Logger
}

// A Publisher keeps the offset store a true copy of the checkpoints, and reads that copy.
// It takes no lock in the database, and is safe for concurrent use.
type Publisher struct {
	db      *database.DB
	offsets offsetstore.Store
	queue   queue.Queue
	catalog *catalog.Catalog
	log     *slog.Logger

	// unpublished has the name of each stream whose last checkpoint did not reach the store.
	unpublished sync.Map
	// applied maps each stream's name to its partitions' offsets as last seen. A stored []int64 is never changed.
	applied sync.Map
	// publishing maps the name of each stream that has had groups to a *sync.Mutex, which orders what they publish.
	publishing sync.Map
}

// NewPublisher returns a Publisher.
func NewPublisher(config PublisherConfig) *Publisher {
	return &Publisher{db: config.DB, offsets: config.Offsets, queue: config.Queue, catalog: config.Catalog, log: config.Log}
}

// publish copies a committed checkpoint to the store, and reports whether it got there.
// A failure loses nothing: Get reads the checkpoint instead, until Repair has made up for it.
func (p *Publisher) publish(ctx context.Context, name string, cp *database.Checkpoint) bool {
	err := p.storeLatest(ctx, name, cp)
	if err == nil {
		p.unpublished.Delete(name)
		return true
	}
	_, failedBefore := p.unpublished.Swap(name, true)
	if !failedBefore {
		p.log.Warn("offset not advanced; the checkpoint stands in for it", "table", name, "error", err)
	}
	return false
}

// publishInOrder is publish for a group. Groups commit within moments of each other, and
// must not put each other's offsets back. So they take turns, and each publishes the latest checkpoint.
func (p *Publisher) publishInOrder(ctx context.Context, name string, cp *database.Checkpoint) {
	value, _ := p.publishing.LoadOrStore(name, new(sync.Mutex))
	turn := value.(*sync.Mutex)
	turn.Lock()
	defer turn.Unlock()
	if checkpoints, err := p.db.Checkpoints(ctx, name); err == nil && checkpoints[name] != nil {
		cp = checkpoints[name]
	}
	p.publish(ctx, name, cp)
}

// storeLatest stores a checkpoint's offsets. No lock is held, so that may overwrite the offsets
// of a later commit. It therefore reads the checkpoint again, and stores that if it has moved.
func (p *Publisher) storeLatest(ctx context.Context, name string, cp *database.Checkpoint) error {
	const maxRounds = 3 // If commits keep coming, each of them publishes too.
	for range maxRounds {
		if err := p.store(ctx, name, cp); err != nil {
			return err
		}
		serial, err := p.db.Serial(ctx, name)
		if err != nil {
			return err
		}
		if serial == cp.Serial {
			return nil
		}
		entry, err := p.db.Entry(ctx, name)
		if err != nil {
			return err
		}
		cp = &entry.Checkpoint
	}
	return nil
}

func (p *Publisher) store(ctx context.Context, name string, cp *database.Checkpoint) error {
	progress := progressOf(cp)
	p.noteApplied(name, progress)
	p.queue.Mirror(p.catalog.Topic(name), offsetsOf(progress))
	return p.offsets.SetProgress(ctx, name, *progress)
}

// progressOf returns the part of a checkpoint that the offset store holds.
func progressOf(cp *database.Checkpoint) *offsetstore.Progress {
	progress := &offsetstore.Progress{LogID: cp.LogID, Rejects: cp.Rejects, LastSuccess: cp.LastSuccess.Truncate(time.Microsecond)}
	for _, at := range cp.Partitions {
		progress.Partitions = append(progress.Partitions, offsetstore.Partition{Offset: at.Offset, Paused: at.Paused, Fill: at.FillRecords()})
	}
	return progress
}

func offsetsOf(progress *offsetstore.Progress) []int64 {
	offsets := make([]int64, len(progress.Partitions))
	for i, partition := range progress.Partitions {
		offsets[i] = partition.Offset
	}
	return offsets
}

// noteApplied remembers a stream's offsets for Applied.
func (p *Publisher) noteApplied(name string, progress *offsetstore.Progress) {
	// Most calls are reads of depth that find nothing new, and storing allocates.
	last, known := p.Applied(name)
	sameOffset := func(offset int64, partition offsetstore.Partition) bool { return offset == partition.Offset }
	if !known || !slices.EqualFunc(last, progress.Partitions, sameOffset) {
		p.applied.Store(name, offsetsOf(progress))
	}
}

// Applied returns the offsets of a stream's partitions as this server last saw them, without I/O.
// The caller must not change them.
func (p *Publisher) Applied(name string) (offsets []int64, known bool) {
	value, known := p.applied.Load(name)
	if !known {
		return nil, false
	}
	return value.([]int64), true
}

// PublishFailure shows a stream as failing. To have that outlast the offset store, use Locker.RecordFailure.
func (p *Publisher) PublishFailure(ctx context.Context, name string, cause error) {
	p.setFailure(ctx, name, failureOf(cause))
}

// ClearFailure shows a stream as healthy.
func (p *Publisher) ClearFailure(ctx context.Context, name string) {
	p.setFailure(ctx, name, database.Failure{})
}

func (p *Publisher) setFailure(ctx context.Context, name string, failure database.Failure) {
	if err := p.offsets.SetFailure(ctx, name, offsetstore.Failure(failure)); err != nil {
		p.log.Debug("failure not published", "table", name, "error", err)
	}
}

func failureOf(cause error) database.Failure {
	return database.Failure{Message: strings.ToValidUTF8(cause.Error(), "\ufffd"), Gap: fault.Is(cause, fault.Gap)}
}

// Get returns each stream's state. The checkpoint stands in for what the store lacks.
// If neither answers, Progress is nil and the error says why.
func (p *Publisher) Get(ctx context.Context, names ...string) ([]offsetstore.State, error) {
	states, storeErr := p.offsets.Get(ctx, names...)
	if storeErr != nil {
		states = make([]offsetstore.State, len(names))
	}
	var missing []string
	for i, name := range names {
		if p.isUnpublished(name) {
			states[i].Progress = nil
		}
		if states[i].Progress == nil {
			missing = append(missing, name)
		} else {
			p.noteApplied(name, states[i].Progress)
		}
	}
	if len(missing) == 0 {
		return states, nil
	}

	fromDatabase, err := p.GetFromDatabase(ctx, missing...)
	for i, name := range names {
		if states[i].Progress == nil {
			states[i].Progress = fromDatabase[name].Progress
			states[i].Failure = cmp.Or(states[i].Failure, fromDatabase[name].Failure)
		}
	}
	if err != nil {
		return states, errors.Join(storeErr, err)
	}
	return states, nil
}

func (p *Publisher) isUnpublished(name string) bool {
	_, found := p.unpublished.Load(name)
	return found
}

// GetFromDatabase returns the state of at least the named streams, from their checkpoints.
func (p *Publisher) GetFromDatabase(ctx context.Context, names ...string) (map[string]offsetstore.State, error) {
	ctx, cancel := context.WithTimeout(ctx, fallbackTimeout)
	defer cancel()
	checkpoints, err := p.db.Checkpoints(ctx, names...)
	states := make(map[string]offsetstore.State, len(checkpoints))
	for name, cp := range checkpoints {
		progress := progressOf(cp)
		p.noteApplied(name, progress)
		states[name] = offsetstore.State{Progress: progress, Failure: offsetstore.Failure(cp.Failure)}
	}
	return states, err
}

// Repair overwrites the store wherever it differs from the checkpoints.
func (p *Publisher) Repair(ctx context.Context) error {
	names := catalog.Names(p.catalog.AllWithWithdrawn())
	if len(names) == 0 {
		return nil
	}
	checkpoints, err := p.db.Checkpoints(ctx, names...)
	if err != nil {
		return err
	}
	states, err := p.offsets.Get(ctx, names...)
	if err != nil {
		return err
	}
	for i, name := range names {
		cp := checkpoints[name]
		if cp == nil {
			continue
		}
		if err := p.repairStream(ctx, name, cp, states[i]); err != nil {
			return err
		}
	}
	return nil
}

func (p *Publisher) repairStream(ctx context.Context, name string, cp *database.Checkpoint, stored offsetstore.State) error {
	if cp.Failure.Message != "" && stored.Failure.Message == "" {
		if err := p.restoreFailure(ctx, name, cp.Failure); err != nil {
			return err
		}
	}
	progress := progressOf(cp)
	p.noteApplied(name, progress)
	if sameProgress(progress, stored.Progress) && !p.isUnpublished(name) {
		return nil
	}
	if !p.publish(ctx, name, cp) {
		return fmt.Errorf("the offsets of %s could not be stored", name)
	}
	return nil
}

// restoreFailure gives the store a failure that it has lost. It then looks at the checkpoint
// again, since the store may have lacked it only because an update has just succeeded.
func (p *Publisher) restoreFailure(ctx context.Context, name string, failure database.Failure) error {
	if err := p.offsets.SetFailure(ctx, name, offsetstore.Failure(failure)); err != nil {
		return err
	}
	entry, err := p.db.Entry(ctx, name)
	if err != nil {
		return err
	}
	if entry.Checkpoint.Failure == failure {
		return nil
	}
	return p.offsets.SetFailure(ctx, name, offsetstore.Failure(entry.Checkpoint.Failure))
}

// sameProgress compares a checkpoint's progress with the store's, which may be nil.
func sameProgress(want, stored *offsetstore.Progress) bool {
	return stored != nil && want.LogID == stored.LogID && want.Rejects == stored.Rejects &&
		want.LastSuccess.Equal(stored.LastSuccess) && slices.Equal(want.Partitions, stored.Partitions)
}
