package apply

// The fold stage merges writes onto their rows in memory. It takes them a portion at a time: it finds each write's row,
// loads and locks those that are new to the batch in one call, and has the merger fold each write in order.
//
// Memory: between portions, the pass ends or stores once the rows and the rejects reach Budget.Bytes. One portion adds
// at most Budget.newRowBytes of rows, and Budget.loadBytes of stored values (or one row's, if that is more).
// Those may grow by documentFactor as they are merged, which is reserved first.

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

// A rowBuffer is the tableWriter of the main path. It merges writes to one table in memory until it is flushed.
type rowBuffer struct {
	destination

	batch *merger.Batch
	// writeCount is how many writes the batch has been given. If that is more than its rows, some were merged.
	writeCount int
	tombstones tombstones
	// order is nil unless the table has triggers.
	order rowOrder

	// loadColumns lists the columns whose stored values are needed.
	loadColumns []int
	// loadsEveryRow turns blind updates off.
	loadsEveryRow bool
	// portionSize is the most writes whose rows are loaded at once. It never grows past maxPortionSize.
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
}

// mergeWrites is the strategy of the main path: it merges all the writes to a row, and stores the row once.
func mergeWrites(d destination) tableWriter { return newRowBuffer(d) }

func newRowBuffer(d destination) *rowBuffer {
	// A row has room for every column, however short the write to it is.
	const rowOverhead, columnBytes = 112, 33
	rowBytes := rowOverhead + columnBytes*len(d.table.Open)
	size := max(d.budget.newRowBytes()/rowBytes, 1)

	b := &rowBuffer{
		destination:    d,
		batch:          merger.NewBatch(d.table),
		tombstones:     tombstones{ledger: d.db.Ledger, table: d.table},
		portionSize:    size,
		maxPortionSize: size,
	}
	for i := range d.table.Open {
		if d.table.Open[i].NeedsStored() {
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

func (b *rowBuffer) bytes() int {
	return b.batch.Bytes() + b.tombstones.bytes() + b.order.bytes()
}

// add loads and folds one portion of the writes.
func (b *rowBuffer) add(ctx context.Context, writes []*write) (int, error) {
	p, err := b.loadPortion(ctx, writes)
	if err != nil {
		return 0, err
	}
	waiting := b.foldPortion(p)
	return len(p.writes), addAfterFlush(ctx, b, b.budget, waiting)
}

// loadPortion prepares the rows of some of the first writes. The portion is empty
// if their stored values were too large to load together, and then the next one is smaller.
func (b *rowBuffer) loadPortion(ctx context.Context, writes []*write) (portion, error) {
	writes = writes[:min(b.portionSize, len(writes))]
	writes, err := b.separateDeletes(ctx, writes)
	if err != nil {
		return portion{}, err
	}
	b.writeCount += len(writes)

	// The database is asked these two only once in a transaction.
	b.hidesRows, err = b.db.hidesRows(ctx, b.table)
	if err != nil {
		return portion{}, err
	}
	if err := b.keepOrderForTriggers(ctx); err != nil {
		return portion{}, err
	}

	toLoad := b.findRows(writes)
	b.order.note(b.rows)
	loaded, err := b.load(ctx, toLoad, b.loadColumns)
	if err != nil {
		return portion{}, err
	}

	limit := b.budget.loadBytes()
	if loaded.tooLarge {
		b.portionSize = max(len(writes)*limit/loaded.bytes/2, 1) // Aim for half of the limit.
		return portion{}, b.flush(ctx)
	}
	if len(writes) == b.portionSize && loaded.bytes < limit/4 {
		b.portionSize = min(4*b.portionSize, b.maxPortionSize)
	}
	if err := b.reserve(b.bytes() + documentFactor*loaded.bytes); err != nil {
		return portion{}, err
	}
	return portion{writes: writes, rows: b.rows}, nil
}

// separateDeletes returns the first writes that may join the batch, after storing it if none may.
// A delete that cascades within the table changes rows that only the database can name, so in
// such a table deletes never share a batch with other writes.
func (b *rowBuffer) separateDeletes(ctx context.Context, writes []*write) ([]*write, error) {
	if !b.table.Shape.SelfCascading {
		return writes, nil
	}
	deleting := writes[0].Op == table.Delete
	otherKind := slices.IndexFunc(writes, func(w *write) bool { return (w.Op == table.Delete) != deleting })
	if otherKind >= 0 {
		writes = writes[:otherKind]
	}
	if deleting == b.deleting {
		return writes, nil
	}
	b.deleting = deleting
	return writes, b.flush(ctx)
}

// findRows sets b.rows to the row of each write, and returns those that must be loaded first, in key order.
func (b *rowBuffer) findRows(writes []*write) (toLoad []*merger.Row) {
	b.rows = b.rows[:0]
	for _, w := range writes {
		row := b.batch.Row(&w.Write)
		b.rows = append(b.rows, row)
		if row.LoadStarted() || b.canFoldBlind(w) {
			continue
		}
		row.StartLoad()
		toLoad = append(toLoad, row)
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

// foldPortion folds a portion's writes. It returns those that must wait until
// their row has been stored, and with them all the later writes to the same rows.
func (b *rowBuffer) foldPortion(p portion) (waiting []*write) {
	waitingRows := map[*merger.Row]bool{}
	for i, w := range p.writes {
		row := p.rows[i]
		rowWaits := len(waiting) > 0 && waitingRows[row]
		if !rowWaits && b.foldWrite(row, w, b.outcome) {
			continue
		}
		waitingRows[row] = true
		waiting = append(waiting, w)
	}
	return waiting
}

// foldWrite folds a write onto its row, and notes in o what became of it. It returns false if the write must wait
// until the row has been stored, as when it merges into a default that only the database can compute.
func (b *rowBuffer) foldWrite(row *merger.Row, w *write, o *outcome) bool {
	// An update or delete of a hidden row would look like one of a missing row, which does nothing.
	needsRow := w.Op == table.Update || w.Op == table.Delete
	if needsRow && b.hidesRows && !row.Stored() {
		if row.Exists() {
			return false // Inserting it shows whether a hidden row has the key.
		}
		o.reject(w, "the row is missing, or row-level security hides it from the database user")
		return true
	}

	applied, err := b.batch.Fold(row, &w.Write, w.record.Time)
	if err == nil {
		if !applied {
			o.counts.Ignored++
		}
		return true
	}
	if errors.Is(err, merger.ErrNeedsDefault) {
		return false
	}
	o.reject(w, err.Error())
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
