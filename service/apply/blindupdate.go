package apply

// A blind update changes a row that was never loaded. That is right for a row whose writes only overwrite columns,
// since they mean the same whatever is stored. It saves reading the row if that exists, and wastes a statement if not,
// so a sample decides. On PostgreSQL it makes updating a full table of distinct keys 1.3 times as fast.
//
// This file is the whole of the choice. The merger lists each row that is still not loaded as table.Changes.Upserted,
// and the database updates those rows and inserts the ones that are missing.

import (
	"context"
	"slices"

	"mergeq/merger"
)

const (
	// sampleSize is how many overwritten rows stand for the rest.
	sampleSize = 32
	// enoughFound is how many of the sample must exist for the rest to be updated blind.
	enoughFound = sampleSize * 3 / 4
)

// canFoldBlind reports whether a write can be folded before its row is loaded.
func (b *rowBuffer) canFoldBlind(w *write) bool {
	return !b.loadsEveryRow && merger.Overwrites(b.table, b.partOf(w))
}

// chooseBlindUpdates is called before a batch is stored. It leaves the rows that were only overwritten
// unloaded if most of a sample of them exist. Otherwise it finds out which of them do.
func (b *rowBuffer) chooseBlindUpdates(ctx context.Context) error {
	rows := b.batch.Unloaded()
	// A missing row would be inserted last, and triggers need the rows in order.
	if len(rows) >= 2*sampleSize && b.order == nil {
		sample := make([]*merger.Row, sampleSize)
		for i := range sample {
			sample[i] = rows[i*len(rows)/sampleSize]
		}
		loaded, err := b.load(ctx, sample, nil)
		if err != nil {
			return err
		}
		if loaded.found >= enoughFound {
			return nil
		}
		rows = slices.DeleteFunc(rows, (*merger.Row).LoadStarted)
	}
	_, err := b.load(ctx, rows, nil)
	return err
}
