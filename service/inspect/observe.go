package inspect

import (
	"context"
	"slices"

	"mergeq/database"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/table"
)

// An observation is what a pending read finds in the back ends. Its checkpoint has passed the log's Check.
type observation struct {
	storedRow
	description
}

// A storedRow is a row and its stream's checkpoint, as they were at one moment. No partition is paused.
type storedRow struct {
	table *catalog.Table
	// key is the canonical key.
	key        string
	store      *pendingStore
	checkpoint database.Checkpoint
}

// A description is a log that was described after its read had begun, so it has every write that was acknowledged before.
type description struct {
	log checkpoint.Log
	// number puts a server's descriptions in the order in which they began.
	number int64
}

// observe reads the table's definition, the row, the checkpoint and the log's watermarks.
func (r *pendingRead) observe(ctx context.Context) (*observation, error) {
	t, err := r.freshTable(ctx)
	if err != nil {
		return nil, err
	}
	keyRow, err := parseKey(t.Table, r.keyParts)
	if err != nil {
		return nil, err
	}
	key, err := t.CollateKey(ctx, r.db.CollationKeys, keyRow)
	if err != nil {
		return nil, err
	}
	seen := new(observation)
	seen.storedRow, err = r.readStored(ctx, t, keyRow, key)
	if err != nil {
		return nil, err
	}
	isFilling := func(at database.PartitionCheckpoint) bool { return !at.Tables[r.name].Fill.Empty() }
	if slices.ContainsFunc(seen.checkpoint.Partitions, isFilling) {
		return nil, fault.New(fault.Backlog, "%s has still to be filled from its stream's log: update it first", r.name)
	}
	seen.description, err = r.describeChecked(ctx, t.Stream.Topic, &seen.checkpoint)
	return seen, err
}

func (r *pendingRead) freshTable(ctx context.Context) (*catalog.Table, error) {
	if t := r.fresh; t != nil {
		r.fresh = nil
		return t, nil
	}
	return r.catalog.FreshTable(ctx, r.name)
}

func (s *Service) readStored(ctx context.Context, t *catalog.Table, keyRow table.Row, key string) (storedRow, error) {
	store := &pendingStore{db: s.db, stream: t.Stream, table: t.Table, dedupEntries: map[string]database.DedupEntry{}}
	stored := storedRow{table: t, key: key, store: store}
	err := s.db.Snapshot(ctx, t.Stream.Name, func(ctx context.Context, view *database.View) error {
		stored.checkpoint = checkpoint.Resumed(view.Checkpoint)
		return store.fill(ctx, view, keyRow, key)
	})
	return stored, err
}

// describeAhead starts to describe the log, so that the queue and the database are asked side by side.
// The function that it returns ends that, and must be called.
func (r *pendingRead) describeAhead(ctx context.Context) (stop func()) {
	cached := r.catalog.CachedTable(r.name)
	if cached == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	ahead := make(chan description, 1)
	r.ahead = ahead
	go func() {
		defer close(ahead)
		if described, err := r.describe(ctx, cached.Stream.Topic); err == nil {
			ahead <- described
		}
	}()
	return func() {
		cancel()
		<-ahead
	}
}

// describeChecked returns a topic's log, or the gap between that and a checkpoint.
func (r *pendingRead) describeChecked(ctx context.Context, topic string, cp *database.Checkpoint) (description, error) {
	if r.ahead != nil {
		described, ok := <-r.ahead
		r.ahead = nil
		if ok && described.log.Topic == topic && described.log.Check(cp) == nil {
			return described, nil
		}
	}
	// Only a log that is described after the checkpoint was read is sure to reach as far.
	described, err := r.describe(ctx, topic)
	if err != nil {
		return described, err
	}
	return described, described.log.Check(cp)
}

func (s *Service) describe(ctx context.Context, topic string) (description, error) {
	number := s.descriptions.Add(1)
	log, err := checkpoint.Describe(ctx, s.queue, topic)
	return description{log: log, number: number}, err
}
