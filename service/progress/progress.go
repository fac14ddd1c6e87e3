// Package progress keeps the offset store a true copy of the checkpoints.
package progress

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

	"mergeq/offsetstore"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/target"
)

// fallbackTimeout bounds how long a dashboard waits for the database.
const fallbackTimeout = 3 * time.Second

// A Board is where updates post their progress, and dashboards read it. It is safe for concurrent use.
type Board struct {
	DB      *target.DB
	Offsets offsetstore.Store
	Queue   queue.Queue
	Catalog *catalog.Catalog
	Log     *slog.Logger

	// unposted holds the tables whose last checkpoint did not reach the store.
	unposted sync.Map
	// applied holds the sum of each table's offsets, as last seen.
	applied sync.Map
}

// Post copies a committed checkpoint to the store, and reports whether it got there.
// A failure loses nothing, and Repair makes up for it.
func (b *Board) Post(ctx context.Context, name string, checkpoint *target.Checkpoint) bool {
	if err := b.post(ctx, name, checkpoint); err != nil {
		if _, known := b.unposted.Swap(name, true); !known {
			b.Log.Warn("offset not advanced; the checkpoint stands in for it", "table", name, "error", err)
		}
		return false
	}
	b.unposted.Delete(name)
	return true
}

// post looks at the checkpoint again after each write, which may have overwritten a later server's.
func (b *Board) post(ctx context.Context, name string, checkpoint *target.Checkpoint) error {
	for range 3 {
		progress := b.see(name, checkpoint)
		offsets := make([]int64, len(progress.Partitions))
		for i, p := range progress.Partitions {
			offsets[i] = p.Offset
		}
		b.Queue.Mirror(b.Catalog.Topic(name), offsets)
		if err := b.Offsets.SetProgress(ctx, name, *progress); err != nil {
			return err
		}
		latest, err := b.DB.Checkpoints(ctx, name)
		if err != nil || latest[name] == nil || latest[name].Serial == checkpoint.Serial {
			return err
		}
		checkpoint = latest[name]
	}
	return nil // Those who keep committing will post too.
}

func (b *Board) see(name string, c *target.Checkpoint) *offsetstore.Progress {
	progress := &offsetstore.Progress{LogID: c.LogID, Rejects: c.Rejects, LastSuccess: c.LastSuccess.Truncate(time.Microsecond)}
	for _, p := range c.Partitions {
		progress.Partitions = append(progress.Partitions, offsetstore.Partition{Offset: p.Offset, Paused: p.Paused})
	}
	b.note(name, progress)
	return progress
}

func (b *Board) note(name string, progress *offsetstore.Progress) {
	var sum int64
	for _, p := range progress.Partitions {
		sum += p.Offset
	}
	if known, ok := b.Applied(name); !ok || known != sum {
		b.applied.Store(name, sum)
	}
}

// Applied returns the sum of a table's offsets as this server last saw them, without I/O.
func (b *Board) Applied(name string) (sum int64, known bool) {
	value, known := b.applied.Load(name)
	sum, _ = value.(int64)
	return sum, known
}

// FailureOf describes the error that an update ended with, which may be nil.
func FailureOf(err error) target.Failure {
	if err == nil {
		return target.Failure{}
	}
	return target.Failure{Message: strings.ToValidUTF8(err.Error(), "\ufffd"), Gap: fault.Is(err, fault.Gap)}
}

// Conclude posts how a table's update ended.
func (b *Board) Conclude(ctx context.Context, name string, err error) {
	if err := b.Offsets.SetFailure(ctx, name, offsetstore.Failure(FailureOf(err))); err != nil {
		b.Log.Debug("status not posted", "table", name, "error", err)
	}
}

// Get returns each table's state. The checkpoint stands in for what the store lacks.
// If neither answers, Progress is nil and the error says why.
func (b *Board) Get(ctx context.Context, names ...string) ([]offsetstore.State, error) {
	states, storeErr := b.Offsets.Get(ctx, names...)
	if storeErr != nil {
		states = make([]offsetstore.State, len(names))
	}
	var missing []string
	for i, name := range names {
		if _, stale := b.unposted.Load(name); stale || states[i].Progress == nil {
			states[i].Progress, missing = nil, append(missing, name)
		} else {
			b.note(name, states[i].Progress)
		}
	}
	if len(missing) == 0 {
		return states, nil
	}
	truth, err := b.Truth(ctx, missing...)
	for i, name := range names {
		if states[i].Progress == nil {
			states[i].Progress = truth[name].Progress
			states[i].Failure = cmp.Or(states[i].Failure, truth[name].Failure)
		}
	}
	if err != nil {
		return states, errors.Join(storeErr, err)
	}
	return states, nil
}

// Truth returns the state of at least the named tables, from their checkpoints.
func (b *Board) Truth(ctx context.Context, names ...string) (map[string]offsetstore.State, error) {
	ctx, cancel := context.WithTimeout(ctx, fallbackTimeout)
	defer cancel()
	checkpoints, err := b.DB.Checkpoints(ctx, names...)
	truth := make(map[string]offsetstore.State, len(checkpoints))
	for name, checkpoint := range checkpoints {
		truth[name] = offsetstore.State{Progress: b.see(name, checkpoint), Failure: offsetstore.Failure(checkpoint.Failure)}
	}
	return truth, err
}

// Repair overwrites the store wherever it differs from the checkpoints.
func (b *Board) Repair(ctx context.Context) error {
	names := catalog.Names(b.Catalog.AllQueues())
	if len(names) == 0 {
		return nil
	}
	checkpoints, err := b.DB.Checkpoints(ctx, names...)
	if err != nil {
		return err
	}
	states, err := b.Offsets.Get(ctx, names...)
	if err != nil {
		return err
	}
	for i, name := range names {
		checkpoint := checkpoints[name]
		if checkpoint == nil {
			continue
		}
		if checkpoint.Failure.Message != "" && states[i].Failure.Message == "" {
			if err := b.restoreFailure(ctx, name, checkpoint.Failure); err != nil {
				return err
			}
		}
		if _, stale := b.unposted.Load(name); equal(b.see(name, checkpoint), states[i].Progress) && !stale {
			continue
		}
		if !b.Post(ctx, name, checkpoint) {
			return fmt.Errorf("the offsets of %s could not be stored", name)
		}
	}
	return nil
}

// restoreFailure gives the store a failure that it has lost. It then looks at the checkpoint
// again, since the store may have lacked it only because an update has just succeeded.
func (b *Board) restoreFailure(ctx context.Context, name string, failure target.Failure) error {
	if err := b.Offsets.SetFailure(ctx, name, offsetstore.Failure(failure)); err != nil {
		return err
	}
	entry, err := b.DB.Entry(ctx, name)
	if err != nil || entry.Checkpoint.Failure == failure {
		return err
	}
	return b.Offsets.SetFailure(ctx, name, offsetstore.Failure(entry.Checkpoint.Failure))
}

func equal(a, b *offsetstore.Progress) bool {
	return b != nil && a.LogID == b.LogID && a.Rejects == b.Rejects && a.LastSuccess.Equal(b.LastSuccess) && slices.Equal(a.Partitions, b.Partitions)
}
