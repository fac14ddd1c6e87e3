// Package memory keeps offsets in the process. It starts empty, and is filled from the checkpoints.
package memory

import (
	"context"
	"slices"
	"sync"
	"time"

	"mergeq/offsetstore"
)

// A Store is an offsetstore.Store that never fails.
type Store struct {
	// mu guards states, which shares no memory with callers.
	mu     sync.RWMutex
	states map[string]offsetstore.State
}

var _ offsetstore.Store = (*Store)(nil)

// New returns an empty Store.
func New() *Store { return &Store{states: map[string]offsetstore.State{}} }

// Get implements offsetstore.Store.
func (s *Store) Get(_ context.Context, tables ...string) ([]offsetstore.State, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	states := make([]offsetstore.State, len(tables))
	for i, table := range tables {
		states[i] = s.states[table]
		if progress := states[i].Progress; progress != nil {
			states[i].Progress = clone(*progress)
		}
	}
	return states, nil
}

// SetProgress implements offsetstore.Store.
func (s *Store) SetProgress(_ context.Context, table string, progress offsetstore.Progress) error {
	progress.LastSuccess = progress.LastSuccess.UTC().Truncate(time.Microsecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.states[table] = offsetstore.State{Progress: clone(progress), Failure: s.states[table].Failure}
	return nil
}

// SetFailure implements offsetstore.Store.
func (s *Store) SetFailure(_ context.Context, table string, failure offsetstore.Failure) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.states[table] = offsetstore.State{Progress: s.states[table].Progress, Failure: failure}
	return nil
}

// Ping implements offsetstore.Store.
func (*Store) Ping(context.Context) error { return nil }

// Close implements offsetstore.Store.
func (*Store) Close() error { return nil }

// clone keeps callers from sharing memory with the store.
func clone(progress offsetstore.Progress) *offsetstore.Progress {
	progress.Partitions = slices.Clone(progress.Partitions)
	return &progress
}
