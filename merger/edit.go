package merger

import (
	"fmt"
	"unsafe"

	"mergeq/table"
)

// documents holds the JSON columns of a row that are being edited. Each supersedes its entry in Row.Values.
type documents struct {
	byColumn []document
	// compacted is set once compactStored has seen the row.
	compacted bool
}

func (d *documents) footprint() int {
	return int(unsafe.Sizeof(*d)) + len(d.byColumn)*int(unsafe.Sizeof(document(nil)))
}

// An edit is the planned change of a column's document.
type edit struct {
	column   int
	document document
	make     func()
	// size is the length of the document's text afterwards.
	size int
}

// superseded is what Row.Values holds in place of a document.
var superseded = table.S("")

// keepOpenBytes is the length from which a stored value stays open even if the write to it is
// rejected. Otherwise each of many writes to a value that is at its limit would parse it again.
const keepOpenBytes = 64 << 10

// document returns a column's open document, or nil.
func (r *Row) document(column int) document {
	if r.documents == nil {
		return nil
	}
	return r.documents.byColumn[column]
}

func (b *Batch) planEdit(row *Row, c *table.Column, cell *table.Cell, stored table.Value) (err error) {
	e := edit{column: cell.Column, document: row.document(cell.Column)}
	if e.document == nil {
		e.document, err = b.plan.rules[cell.Column].openDocument(c, stored)
		if err != nil {
			return err
		}
		if len(stored.S) >= keepOpenBytes {
			b.put(row, e.column, &superseded)
			b.holdDocument(row, e.column, e.document)
		}
	}
	e.make, e.size, err = e.document.plan(cell.S)
	if err != nil {
		return err
	}
	if e.size > table.MaxDocumentBytes {
		return fmt.Errorf("the value %w", table.ErrDocumentSize)
	}
	b.plan.set(cell.Column, &superseded)
	b.plan.edits = append(b.plan.edits, e)
	return nil
}

// documentsOf returns a row's documents, and makes room for them if it has none.
func (b *Batch) documentsOf(row *Row) *documents {
	if row.documents == nil {
		row.documents = &documents{byColumn: make([]document, len(row.Values))}
		b.bytes += row.documents.footprint()
	}
	return row.documents
}

// holdDocument gives a document to a column that has none. It must not change until it is dropped.
func (b *Batch) holdDocument(row *Row, column int, open document) {
	b.documentsOf(row).byColumn[column] = open
	b.bytes += open.footprint()
}

// dropDocument takes a column's document, if it has one, out of a row that has some.
func (b *Batch) dropDocument(row *Row, column int) {
	if dropped := row.documents.byColumn[column]; dropped != nil {
		b.bytes -= dropped.footprint()
		row.documents.byColumn[column] = nil
	}
}

// dropDocuments forgets the documents of a row whose values are about to be replaced.
func (b *Batch) dropDocuments(row *Row) {
	if row.documents == nil {
		return
	}
	for column := range row.documents.byColumn {
		b.dropDocument(row, column)
	}
	b.bytes -= row.documents.footprint()
	row.documents = nil
}

// closeDocuments turns the documents that are being edited back into values.
func (b *Batch) closeDocuments(row *Row) {
	if row.documents == nil {
		return
	}
	for column, open := range row.documents.byColumn {
		if open != nil {
			text := textOf(open)
			b.dropDocument(row, column)
			b.put(row, column, new(table.S(text)))
		}
	}
	b.dropDocuments(row)
}
