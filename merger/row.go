package merger

import "mergeq/table"

// A Row is what a batch knows of one key while writes are folded onto it. It fills one cache line.
type Row struct {
	// Key is the canonical key.
	Key string
	// Values is absent where a value was not loaded, or is a default that the database computes.
	Values table.Row
	// Tombstone is the delete that is remembered for the key, if any.
	Tombstone *Tombstone

	documents *documents
	// number counts the rows that joined the batch before this one.
	number int32
	state  rowState
}

// A rowState says what the database holds for a key, and what the writes so far have made of that.
// Four events change it, and "-" means that the state stays:
//
//	state        StartLoad   Batch.Loaded  a write      a delete    Batch.Changes lists it as
//	rowUnknown   rowMissing                rowUpserted  -
//	rowUpserted  rowNew                    -            rowUnknown  Upserted
//	rowMissing   -           rowStored     rowNew       -
//	rowNew       -           rowStored     -            rowMissing  Inserted
//	rowStored    -                         -            rowDeleted  Changed, if a write set a column
//	rowDeleted   -                         rowReplaced  -           Deleted
//	rowReplaced  -                         -            rowDeleted  Deleted and Inserted
//
// A row starts as rowUnknown. In a table without a key it starts as rowMissing, since every write adds a row.
type rowState uint8

const (
	rowUnknown  rowState = iota // The row has not been loaded, and no write has set it.
	rowUpserted                 // It has not been loaded, and writes have overwritten some of its columns.
	rowMissing                  // The database has no such row.
	rowNew                      // The database has no such row, and a write has created it.
	rowStored                   // The database has the row, and it stays.
	rowDeleted                  // The database has the row, and a write has deleted it.
	rowReplaced                 // The database has the row, and writes have deleted it and created it again.
)

// Exists reports whether the writes so far leave a row.
func (r *Row) Exists() bool {
	return r.state == rowStored || r.state == rowNew || r.state == rowUpserted || r.state == rowReplaced
}

// Stored reports whether the database showed a row for the key.
func (r *Row) Stored() bool {
	return r.state == rowStored || r.state == rowDeleted || r.state == rowReplaced
}

// LoadStarted reports whether the database has been asked for the row, or need not be.
// Until then the row can take only the writes that Overwrites allows.
func (r *Row) LoadStarted() bool {
	return r.state != rowUnknown && r.state != rowUpserted
}

// StartLoad notes that the database is being asked for the row. The row counts as missing there
// unless Batch.Loaded follows, which must be before the next write is folded onto it.
func (r *Row) StartLoad() {
	switch r.state {
	case rowUnknown:
		r.state = rowMissing
	case rowUpserted:
		r.state = rowNew
	}
}

// markCreated notes that a write has created a row that did not exist.
func (r *Row) markCreated() {
	switch r.state {
	case rowUnknown:
		r.state = rowUpserted
	case rowMissing:
		r.state = rowNew
	case rowDeleted:
		r.state = rowReplaced
	}
}

// markDeleted notes that a write has deleted the row, if it existed.
func (r *Row) markDeleted() {
	switch r.state {
	case rowUpserted:
		r.state = rowUnknown
	case rowNew:
		r.state = rowMissing
	case rowStored, rowReplaced:
		r.state = rowDeleted
	}
}

// SortByKey puts rows in the order that an index is cheapest to visit in.
func SortByKey(rows []*Row) {
	table.SortByKey(rows, func(row *Row) string { return row.Key })
}
