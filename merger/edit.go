package merger

import (
	"fmt"

	"mergeq/table"
)

// documents holds the JSON columns of a row that are being edited. Each supersedes its entry in Row.Values.
type documents struct{ byColumn []document }

// An edit is the planned change of a column's document.
type edit struct {
	column   int
	document document
	make     func()
}

// superseded is what Row.Values holds in place of a document.
var superseded = table.S("")

func (b *Batch) planEdit(row *Row, c *table.Column, cell *table.Cell, stored table.Value) (err error) {
	e := edit{column: cell.Column}
	if row.documents != nil {
		e.document = row.documents.byColumn[cell.Column]
	}
	if e.document == nil {
		if e.document, err = openDocument(c, stored); err != nil {
			return err
		}
	}
	var size int
	if e.make, size, err = e.document.plan(cell.S); err != nil {
		return err
	}
	if size > table.MaxDocumentBytes {
		return fmt.Errorf("the value %w", table.ErrDocumentSize)
	}
	b.plan.set(cell.Column, &superseded)
	b.plan.edits = append(b.plan.edits, e)
	return nil
}

func (b *Batch) commitEdit(row *Row, e *edit) {
	if row.documents == nil {
		row.documents = &documents{make([]document, len(row.Values))}
	}
	e.make()
	row.documents.byColumn[e.column] = e.document
	b.bytes += e.document.footprint()
}

// dropDocument takes a column's document, if it has one, out of a row that has some.
func (b *Batch) dropDocument(row *Row, column int) {
	if dropped := row.documents.byColumn[column]; dropped != nil {
		b.bytes -= dropped.footprint()
		row.documents.byColumn[column] = nil
	}
}

// closeDocuments turns the documents that are being edited back into values.
func (b *Batch) closeDocuments(row *Row) {
	if row.documents == nil {
		return
	}
	for column, open := range row.documents.byColumn {
		if open != nil {
			b.dropDocument(row, column)
			b.put(row, column, new(table.S(string(open.appendTo(nil)))))
		}
	}
	row.documents = nil
}
