package apply

// The fold stage merges writes onto their rows in memory. It takes them a portion at a time: it finds each write's row,
// loads and locks those that are new to the batch in one call, and has the merger fold each write in order.
//
// Memory: between portions, the pass ends or stores once the rows and the rejects reach Budget.Bytes. One portion adds
// at most Budget.newRowBytes of rows, and Budget.loadBytes of stored values (or one row's, if that is more).
// Those may grow by documentFactor as they are merged, which is reserved first. A short write can also swell a row that
// was in memory already, by opening its document or widening its sketch, so folding stops at Budget.growthBytes more.

import (
	"context"
	"errors"
	"slices"

	"mergeq/internal/crashpoint"
	"mergeq/merger"
	"mergeq/table"
)

// A table whose stored values may be far larger than the writes to them is loaded in
// portions that start small, and grow while the values turn out to be small.
const (
	firstPortion   = 16
	largestPortion = 1024
)

// A rowBuffer merges writes to one table in memory until it is flushed. All the writes that it is given must match the table.
type rowBuffer struct {
	destination
	table *table.Table
	// index is the table's in the router, and so that of its part of each write.
	index int

	batch *merger.Batch
	// writeCount is how many writes the batch has found rows for. Unless that is more than its rows, none were merged.
	writeCount int
	tombstones tombstones
	// order is nil unless the table has triggers.
	order rowOrder

	// loadColumns lists the columns whose stored values are needed.
	loadColumns []int
	// loadsEveryRow turns blind updates off.
	loadsEveryRow bool
	// portionSize bounds the rows that a portion adds or loads. Writes to rows that are loaded already do not count.
	// It never grows past maxPortionSize.
	portionSize, maxPortionSize int
	// hidesRows is set if row-level security may hide a row, so that one that is not found may exist all the same.
	hidesRows bool
	// deleting is set if the last write was a delete. See separateDeletes.
	deleting bool
	// rows is reused for each portion's rows.
	rows []*merger.Row
}

// A portion is some writes whose rows are ready for them. It is valid until the next is loaded.
type portion struct {
	writes []*write
	// rows holds the row of each write.
	rows []*merger.Row
	// growth is the memory that the values just loaded may come to take as they are merged.
	growth int
}

// mergeWrites is the strategy of the main path: it merges all the writes to a row, and stores the row once.
func mergeWrites(d destination) tableWriter {
	if len(d.tables) == 1 {
		return newRowBuffer(d, d.tables[0])
	}
	return &tableChooser{destination: d}
}

func newRowBuffer(d destination, index int) *rowBuffer {
	t := d.router.Tables[index]
	// A row has room for every column, however short the write to it is.
	const rowOverhead, columnBytes = 112, 33
	rowBytes := rowOverhead + columnBytes*len(t.Open)
	size := max(d.budget.newRowBytes()/rowBytes, 1)

	b := &rowBuffer{
		destination:    d,
		table:          t,
		index:          index,
		batch:          merger.NewRoutedBatch(d.router, index),
		tombstones:     tombstones{ledger: d.db.Ledger, table: t},
		portionSize:    size,
		maxPortionSize: size,
	}
	for i := range t.Open {
		if t.Open[i].NeedsStored() {
			b.addLoadColumn(i)
		}
	}
	return b
}

// alwaysLoad makes a new buffer load every row before its first write, with these columns besides those that the rules need.
func (b *rowBuffer) alwaysLoad(columns []int) {
	b.loadsEveryRow = true
	for _, column := range columns {
		if !b.table.Open[column].IsKey && !slices.Contains(b.loadColumns, column) {
			b.addLoadColumn(column)
		}
	}
	slices.Sort(b.loadColumns)
}

func (b *rowBuffer) addLoadColumn(column int) {
	b.loadColumns = append(b.loadColumns, column)
	if t := b.table.Open[column].Type; t == table.JSON || t == table.Text || t == table.Bytes {
		b.portionSize = min(b.portionSize, firstPortion)
		b.maxPortionSize = min(b.maxPortionSize, largestPortion)
	}
}

// partOf returns a write as the buffer's table reads it.
func (b *rowBuffer) partOf(w *write) *table.Write { return &w.Writes[b.index] }

func (b *rowBuffer) bytes() int {
	return b.batch.Bytes() + b.tombstones.bytes() + b.order.bytes()
}

// add loads and folds one portion of the writes.
func (b *rowBuffer) add(ctx context.Context, writes []*write) (int, error) {
	p, err := b.loadPortion(ctx, writes)
	if err != nil {
		return 0, err
	}
	taken, waiting := b.foldPortion(p)
	return taken, addAfterFlush(ctx, b, b.budget, waiting)
}

// loadPortion prepares the rows of some of the first writes. The portion is empty
// if their stored values were too large to load together, and then the next one is smaller.
func (b *rowBuffer) loadPortion(ctx context.Context, writes []*write) (portion, error) {
	writes, err := b.separateDeletes(ctx, writes)
	if err != nil {
		return portion{}, err
	}
	toLoad := b.findRows(writes)
	writes = writes[:len(b.rows)]
	b.writeCount += len(writes)

	// These two calls are cheap, since a transaction caches the database's answers.
	b.hidesRows, err = b.db.hidesRows(ctx, b.table)
	if err != nil {
		return portion{}, err
	}
	if err := b.keepOrderForTriggers(ctx); err != nil {
		return portion{}, err
	}

	b.order.note(b.rows)
	loaded, err := b.load(ctx, toLoad, b.loadColumns)
	if err != nil {
		return portion{}, err
	}

	limit := b.budget.loadBytes()
	if loaded.tooLarge {
		b.portionSize = max(len(toLoad)*limit/loaded.bytes/2, 1) // Aim for half of the limit.
		return portion{}, b.flush(ctx)
	}
	if len(writes) >= b.portionSize && loaded.bytes < limit/4 {
		b.portionSize = min(4*b.portionSize, b.maxPortionSize)
	}
	growth := documentFactor * loaded.bytes
	if err := b.reserve(b.bytes() + growth); err != nil {
		return portion{}, err
	}
	return portion{writes: writes, rows: b.rows, growth: growth}, nil
}

// separateDeletes returns the first writes that may join the batch, after storing it if none may.
// A delete that cascades within the table changes rows that only the database can name, so in
// such a table deletes never share a batch with other writes.
func (b *rowBuffer) separateDeletes(ctx context.Context, writes []*write) ([]*write, error) {
	if !b.table.Shape.SelfCascading {
		return writes, nil
	}
	writes = writes[:min(b.portionSize, len(writes))] // Otherwise each small portion would search them all.
	deleting := b.partOf(writes[0]).Op == table.Delete
	otherKind := slices.IndexFunc(writes, func(w *write) bool { return (b.partOf(w).Op == table.Delete) != deleting })
	if otherKind >= 0 {
		writes = writes[:otherKind]
	}
	if deleting == b.deleting {
		return writes, nil
	}
	b.deleting = deleting
	return writes, b.flush(ctx)
}

// findRows sets b.rows to the row of each of the first writes. It stops after portionSize writes
// to rows that are new or not loaded, and returns the rows that must be loaded first, in key order.
func (b *rowBuffer) findRows(writes []*write) (toLoad []*merger.Row) {
	b.rows = b.rows[:0]
	newRows := 0
	for _, w := range writes {
		if newRows == b.portionSize {
			break
		}
		row := b.batch.Row(b.partOf(w))
		b.rows = append(b.rows, row)
		// A table without a key loads nothing, but each write adds a row.
		if row.LoadStarted() && row.Key != "" {
			continue
		}
		newRows++
		if !row.LoadStarted() && !b.canFoldBlind(w) {
			row.StartLoad()
			toLoad = append(toLoad, row)
		}
	}
	merger.SortByKey(toLoad)
	return toLoad
}

// A loadResult is what one load found.
type loadResult struct {
	// found counts the rows that exist, and bytes is the size of their stored values.
	found, bytes int
	// tooLarge is set if the values passed the budget and were not all kept. The batch can then only be flushed.
	tooLarge bool
}

// load locks those of the rows that exist, and reads some of their columns and their tombstones.
func (b *rowBuffer) load(ctx context.Context, rows []*merger.Row, columns []int) (loadResult, error) {
	var loaded loadResult
	if len(rows) == 0 {
		return loaded, nil
	}
	values := make([]table.Row, len(rows))
	for i, row := range rows {
		row.StartLoad()
		values[i] = row.Values
	}
	err := b.db.Rows.Load(ctx, b.table, columns, values, func(i int) {
		loaded.found++
		for _, column := range columns {
			loaded.bytes += len(values[i][column].S)
		}
		// One row is kept whatever its size, or its write could never be applied.
		if loaded.found > 1 && loaded.bytes > b.budget.loadBytes() {
			loaded.tooLarge = true
			for _, column := range columns {
				values[i][column] = table.Value{}
			}
		}
		b.batch.Loaded(rows[i])
	})
	if err != nil {
		return loaded, err
	}
	crashpoint.Reach(crashpoint.AfterLoad)
	return loaded, b.tombstones.load(ctx, rows)
}

// foldPortion folds a portion's writes, or only the first ones if the rows grow too much, and returns how many it took.
// Among those, waiting lists the ones that must wait until their row has been stored, and the later writes to the same rows.
func (b *rowBuffer) foldPortion(p portion) (taken int, waiting []*write) {
	maxBytes := b.bytes() + p.growth + b.budget.growthBytes()
	waitingRows := map[*merger.Row]bool{}
	for i, w := range p.writes {
		if b.bytes() > maxBytes {
			return i, waiting
		}
		row := p.rows[i]
		rowWaits := len(waiting) > 0 && waitingRows[row]
		if !rowWaits && b.foldWrite(row, w, b.outcome) {
			continue
		}
		waitingRows[row] = true
		waiting = append(waiting, w)
	}
	return len(p.writes), waiting
}

// foldWrite folds a write onto its row, and notes in o what became of it. It returns false if the write must wait
// until the row has been stored, as when it merges into a default that only the database can compute.
func (b *rowBuffer) foldWrite(row *merger.Row, w *write, o *outcome) bool {
	err := b.planWrite(row, w)
	if err == nil {
		if !b.commitWrite(row, w) {
			o.counts.Ignored++
		}
		return true
	}
	if mustWait(err) {
		return false
	}
	o.reject(w, reasonIn(b.table, err.Error()))
	return true
}

var (
	errHiddenRow = errors.New("the row is missing, or row-level security hides it from the database user")
	// errMayBeHidden is for a row that the batch has created. Inserting it shows whether a hidden row has the key.
	errMayBeHidden = errors.New("the row must be stored first")
)

// planWrite prepares to fold a write, as merger.Batch.Plan does. Its error rejects the write, unless mustWait holds.
func (b *rowBuffer) planWrite(row *merger.Row, w *write) error {
	part := b.partOf(w)
	// An update or delete of a hidden row would look like one of a missing row, which does nothing.
	if b.hidesRows && !row.Stored() && (part.Op == table.Update || part.Op == table.Delete) {
		if row.Exists() {
			return errMayBeHidden
		}
		return errHiddenRow
	}
	return b.batch.Plan(row, part, appendTime(w))
}

// mustWait reports whether an error of planWrite means that the write can be tried again once its row has been stored.
func mustWait(err error) bool {
	return errors.Is(err, merger.ErrNeedsDefault) || errors.Is(err, errMayBeHidden)
}

// commitWrite folds the write that was planned, and reports whether it had an effect.
func (b *rowBuffer) commitWrite(row *merger.Row, w *write) bool {
	if !b.batch.Commit(row, b.partOf(w), appendTime(w)) {
		return false
	}
	w.hadEffect = true
	return true
}

// addAfterFlush stores the rows that some writes are waiting for, if any are, and then adds those writes again.
func addAfterFlush(ctx context.Context, to tableWriter, budget Budget, waiting []*write) error {
	if len(waiting) == 0 {
		return nil
	}
	if err := to.flush(ctx); err != nil {
		return err
	}
	return addAll(ctx, to, budget, waiting)
}

// addAll adds all the writes, and stores the rows whenever they fill the memory.
func addAll(ctx context.Context, to tableWriter, budget Budget, writes []*write) error {
	for len(writes) > 0 {
		if to.bytes() > budget.Bytes {
			if err := to.flush(ctx); err != nil {
				return err
			}
		}
		n, err := to.add(ctx, writes)
		if err != nil {
			return err
		}
		writes = writes[n:]
	}
	return nil
}
