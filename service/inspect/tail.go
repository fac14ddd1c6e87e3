package inspect

// A tail follows a stream's log from its checkpoint, as far as reads ask, and keeps each row's writes in memory.
// They are decoded and deduplicated once. A read then costs the records that are new, and the writes of its own row.
//
// The tail says nothing about what has been applied. Each read brings its own stored row and checkpoint, and folds
// the writes after that. So updates, on any server, and changes to the row in SQL need no notice. Whatever else can
// change what a queued write means is in the tail's basis, and the tail starts again when that changes.

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"mergeq/database"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/dedup"
	"mergeq/service/fault"
	"mergeq/table"
)

const (
	// catchUpTimeout bounds a catch-up, which goes on when its caller gives up. Otherwise callers
	// with a short timeout would each begin a long backlog, and none would get to its end.
	catchUpTimeout = 10 * time.Second
	// verifyInterval is how often a log that has not grown is read anyway. Only its
	// last record shows that it has lost its end, and has grown to the same length again.
	verifyInterval = time.Second
	// fullPause is how long a tail that ran out of memory stays empty, unless the backlog halves.
	fullPause = 30 * time.Second
	// maxHotRows is how many hot rows one read folds ahead. Each costs a trip to the database, while other reads wait.
	maxHotRows = 256
)

// A tail belongs to the read that has acquired it.
type tail struct {
	all *tails
	// turn is held by the read that has the tail, and users counts that read and those that wait.
	turn  *semaphore.Weighted
	users int
	// idle evicts the tail after tailIdleTime without a read.
	idle *time.Timer
	// latest is the newest description of the log that any read has brought.
	latest description

	// borrowed is the memory that the tail has from the pool.
	borrowed int
	// lastRead has the tables to follow, each with when it was last read.
	lastRead map[string]time.Time
	// fullUntil and fullDepth are set when the backlog does not fit. The tail then stays empty until that time, or
	// until the backlog is less than half that depth.
	fullUntil time.Time
	fullDepth int64

	// held is nil while the tail is empty.
	held *heldBacklog
}

// A heldBacklog is the writes between two places in each partition of a log.
type heldBacklog struct {
	basis basis
	// start is the checkpoint that it began at. from is where its writes begin now.
	start database.Checkpoint
	from  places
	// end is the checkpoint that an update would have after all the writes.
	end database.Checkpoint
	// described is the number of the description that end was read to, and readAt is when the log was last read.
	described int64
	readAt    time.Time

	claims *dedup.Session
	tables map[string]*heldTable
	// revisions binds each earlier definition once, and routers are those that the writes were read under.
	revisions *catalog.Revisions
	routers   []*table.Router
	// rowBytes is the memory of the tables.
	rowBytes int
}

// A heldTable is one table's part of a heldBacklog.
type heldTable struct {
	// rows is by canonical key.
	rows map[string]*rowWrites
	// hot lists the rows that have gathered hotWrites since they were last folded.
	hot []hotRow
}

type hotRow struct {
	key    string
	keyRow table.Row
}

// A basis is what, besides the log's records, decides what its writes mean.
type basis struct {
	// stream is replaced by the catalog with each change to a definition or a schema.
	stream *catalog.Stream
	logID  string
	seeks  int64
}

func basisOf(seen *observation) basis {
	return basis{stream: seen.table.Stream, logID: seen.log.ID, seeks: seen.checkpoint.Seeks}
}

// contradicts reports whether an observation disagrees with what the tail holds: it has another basis, its checkpoint
// is before the tail's first writes, or its log lacks the tail's last ones.
func (t *tail) contradicts(seen *observation) bool {
	b := t.held
	if b == nil {
		return false
	}
	if b.basis != basisOf(seen) || !placesOf(&seen.checkpoint).reach(b.from) {
		return true
	}
	if b.covers(seen) || b.isOvertaken(seen) {
		return false
	}
	return seen.log.Check(&b.end) != nil
}

// covers reports whether the backlog has been read to a description that began no earlier than an observation's.
// So reads that have waited for the tail together share one catch-up.
func (b *heldBacklog) covers(seen *observation) bool {
	return b.described >= seen.number && placesOf(&b.end).reach(placesOf(&seen.checkpoint))
}

// isOvertaken reports whether updates have gone so far past the tail's end that starting again from their checkpoint
// reads fewer records than catching up.
func (b *heldBacklog) isOvertaken(seen *observation) bool {
	applied, end := placesOf(&seen.checkpoint), placesOf(&b.end)
	return applied.recordsPast(end) > end.recordsPast(applied)
}

// verdictsHold reports whether the tail's verdicts on duplicates are sure to match those of the updates that led to a
// checkpoint.
func (b *heldBacklog) verdictsHold(cp *database.Checkpoint) bool {
	if b.claims.Bytes() == 0 {
		return true
	}
	// A retried reject or a direct write can take an id or a key, and is not in the log.
	if removedRejects(cp) != removedRejects(&b.start) {
		return false
	}
	if !b.claims.Contested() && b.basis.stream.Mode != table.Direct {
		return true
	}
	// Any commit may have taken another copy for the first, so the verdicts hold only if there has been none.
	return cp.LastSuccess.Equal(b.start.LastSuccess) && cp.Serial == b.start.Serial && b.from.reach(placesOf(cp))
}

// removedRejects counts the rejects of a stream that have ever been retried or discarded.
func removedRejects(cp *database.Checkpoint) int64 { return cp.LastRejectID - cp.Rejects }

// catchUp makes the tail hold the observed table's writes, from the observed checkpoint to at least the log's end.
func (t *tail) catchUp(ctx context.Context, r *pendingRead, seen *observation) error {
	stillTooDeep := time.Now().Before(t.fullUntil) && 2*seen.log.Depth(&seen.checkpoint) >= t.fullDepth
	if stillTooDeep || t.all.limit == 0 {
		return errTailFull
	}
	t.fullUntil = time.Time{}
	t.noteRead(seen.table.Name)
	if t.held == nil || t.held.tables[seen.table.Name] == nil || t.contradicts(seen) || t.held.isOvertaken(seen) {
		t.restart(r, seen)
	}
	if err := t.readNew(ctx, r, seen); err != nil {
		return err
	}
	// This comes after reading, since the copy that an update has taken may be among the new records.
	if !t.held.verdictsHold(&seen.checkpoint) {
		t.restart(r, seen)
		return t.readNew(ctx, r, seen)
	}
	t.dropApplied(placesOf(&seen.checkpoint))
	return nil
}

// noteRead has the tail follow a table, and stop following those that are no longer read.
func (t *tail) noteRead(name string) {
	now := time.Now()
	t.lastRead[name] = now
	maps.DeleteFunc(t.lastRead, func(_ string, at time.Time) bool { return now.Sub(at) > tailIdleTime })
	if t.held == nil {
		return
	}
	for name, held := range t.held.tables {
		if _, followed := t.lastRead[name]; !followed {
			t.held.rowBytes -= held.bytes()
			delete(t.held.tables, name)
		}
	}
}

// restart empties the tail, to go on from an observed checkpoint.
func (t *tail) restart(r *pendingRead, seen *observation) {
	t.clear()
	stream := seen.table.Stream
	b := &heldBacklog{
		basis: basisOf(seen), start: seen.checkpoint, from: placesOf(&seen.checkpoint), end: seen.checkpoint,
		claims: &dedup.Session{
			Storage: r.dedupStorage(stream), Stream: stream.Name, Window: time.Duration(stream.DedupWindow), Cache: r.dedupCache,
		},
		tables: map[string]*heldTable{},
	}
	b.end.Partitions = slices.Clone(b.end.Partitions)
	b.revisions = r.catalog.Revisions(stream, &b.end)
	for name := range t.lastRead {
		b.tables[name] = &heldTable{rows: map[string]*rowWrites{}}
	}
	t.held = b
}

func (t *tail) clear() {
	t.held = nil
	t.all.resize(t, 0)
}

// fit makes the borrowed memory match what the tail holds, and reports whether it could.
func (t *tail) fit() bool { return t.all.resize(t, t.held.rowBytes+t.held.claims.Bytes()) }

// readNew takes in the records between the tail's end and that of an observed log.
func (t *tail) readNew(ctx context.Context, r *pendingRead, seen *observation) error {
	b := t.held
	if b.covers(seen) {
		return nil
	}
	b.end.Cover(len(seen.log.Partitions))
	if !b.endsBefore(seen.log.Ends()) && time.Since(b.readAt) < verifyInterval {
		b.described = seen.number
		return nil
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), catchUpTimeout)
	defer cancel()
	job := r.jobFrom(seen, &b.end)
	job.RouterFor = b.revisions.RouterFor
	result, err := apply.Sift(ctx, r.db, b.claims, job, t.add)
	if err == nil {
		b.advance(seen, result.Last)
		return nil
	}
	if result.Attempted > 0 || mayBeOvertaken(err) {
		t.clear() // It has taken in only part of the new records, or the log has changed under it.
	}
	tooLarge := errors.Is(err, errTailFull) || fault.Is(err, fault.TooLarge)
	tooSlow := ctx.Err() != nil && result.Attempted > 0
	if tooLarge || tooSlow {
		t.fullUntil = time.Now().Add(fullPause)
		t.fullDepth = seen.log.Depth(&seen.checkpoint)
		return errTailFull
	}
	return err
}

func (b *heldBacklog) endsBefore(ends []int64) bool {
	for p, end := range ends {
		if b.end.Offset(p) < end {
			return true
		}
	}
	return false
}

// advance moves the end to that of an observed log, given the last record that was read from each partition.
func (b *heldBacklog) advance(seen *observation, last map[int]apply.Applied) {
	for p, end := range seen.log.Ends() {
		at := &b.end.Partitions[p]
		if record, ok := last[p]; ok {
			at.Last = &record.Mark
			at.Producers = record.Producers
		}
		if at.Offset < end {
			at.Offset = end
			at.Partial = database.Partial{}
		}
	}
	b.described = seen.number
	b.readAt = time.Now()
}

// add keeps those of some writes that go to the tables that are followed.
func (t *tail) add(writes []apply.Sifted) error {
	b := t.held
	for i := range writes {
		w := &writes[i]
		if held := b.tables[w.Router.Tables[w.Table].Name]; held != nil {
			b.addTo(held, w)
		}
	}
	if !t.fit() {
		return errTailFull
	}
	return nil
}

func (b *heldBacklog) addTo(held *heldTable, w *apply.Sifted) {
	row := held.rows[w.Key]
	if row == nil {
		row = new(rowWrites)
		held.rows[strings.Clone(w.Key)] = row
	} else {
		b.rowBytes -= row.bytes(w.Key)
	}
	row.add(w, b.routerNumber(w.Router))
	b.rowBytes += row.bytes(w.Key)

	// Only today's definition gives a key that today's table can be asked for.
	if row.unfolded >= hotWrites && w.Router == b.basis.stream.Router && !row.listed {
		row.listed = true
		held.hot = append(held.hot, hotRow{key: strings.Clone(w.Key), keyRow: keyRowOf(w)})
	}
}

// routerNumber returns a router's index in b.routers, to which it adds a new one.
func (b *heldBacklog) routerNumber(router *table.Router) int {
	number := slices.Index(b.routers, router)
	if number < 0 {
		number = len(b.routers)
		b.routers = append(b.routers, router)
	}
	return number
}

func keyRowOf(w *apply.Sifted) table.Row {
	t := w.Router.Tables[w.Table]
	row := make(table.Row, len(t.Open))
	for _, column := range t.KeyColumns {
		row[column] = w.Value(column).Clone()
	}
	return row
}

// takeHotRows yields at most maxHotRows of a table's hot rows, and takes each off the list.
func (t *tail) takeHotRows(name string) iter.Seq[hotRow] {
	held := t.held.tables[name]
	return func(yield func(hotRow) bool) {
		for range min(len(held.hot), maxHotRows) {
			hot := held.hot[0]
			held.hot = slices.Delete(held.hot, 0, 1)
			if row := held.rows[hot.key]; row != nil {
				row.listed = false
			}
			if !yield(hot) {
				return
			}
		}
	}
}

// dropApplied frees the writes that updates have applied. That visits every row, so it waits until they are more than
// half of the tail.
func (t *tail) dropApplied(applied places) {
	b := t.held
	if applied.recordsPast(b.from) <= placesOf(&b.end).recordsPast(applied) {
		return
	}
	b.from = applied
	b.claims.Forget(func(at dedup.Position) bool {
		return applied.passed(int(at.Partition), database.Place{Offset: at.Offset, Index: int(at.Index)})
	})
	b.rowBytes = 0
	for _, held := range b.tables {
		left := map[string]*rowWrites{} // A map does not shrink.
		for key, row := range held.rows {
			row.dropBefore(applied)
			if len(row.packed) > 0 {
				left[key] = row
			}
		}
		held.rows = left
		b.rowBytes += held.bytes()
	}
	t.fit()
}

func (held *heldTable) bytes() (total int) {
	for key, row := range held.rows {
		total += row.bytes(key)
	}
	return total
}

// fold returns a stored row with the writes after its checkpoint folded in. The result is the caller's.
func (t *tail) fold(ctx context.Context, job apply.Job, stored *storedRow) (*pendingStore, error) {
	b := t.held
	row := b.tables[stored.table.Name].rows[stored.key]
	if row == nil {
		return stored.store, nil
	}
	applied := placesOf(&stored.checkpoint)
	result, start := row.resume(stored.store, applied)
	db := apply.Database{Rows: result, Ledger: result}
	if err := apply.Fold(ctx, db, job, row.portions(start, applied, stored.key, b.routers)); err != nil {
		return nil, err
	}

	b.rowBytes -= row.bytes(stored.key)
	row.remember(stored.store, applied, result)
	if !t.all.resize(t, b.rowBytes+row.bytes(stored.key)+b.claims.Bytes()) {
		row.folded = nil
	}
	b.rowBytes += row.bytes(stored.key)
	return result, nil
}
