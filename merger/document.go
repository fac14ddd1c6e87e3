package merger

import (
	"fmt"
	"unsafe"

	"mergeq/table"
)

// A document is a JSON value in a form that makes merging a write cost the size of the write, and not that
// of the value. It takes at most about 8 times the memory of its text, however small its parts are.
//
// A column's stored text is opened into a document by the first write that merges into it. The row holds
// that until closeDocuments turns it back into text, or until a set or a delete drops it.
type document interface {
	// plan prepares to merge compact JSON that has passed the rule's CheckJSON, and changes nothing. It returns
	// a function that makes the change, and the size after it. Once that has run, the document holds no part of operand.
	plan(operand string) (apply func(), size int, err error)
	// size returns the length of the value's text.
	size() int
	// appendTo appends the value as compact JSON.
	appendTo(out []byte) []byte
	// footprint returns the memory that the document holds.
	footprint() int
}

// textOf returns a document as compact JSON.
func textOf(d document) string {
	text := d.appendTo(make([]byte, 0, d.size()))
	return view(text) // Nothing else has the bytes, so they need no copy.
}

// openDocument turns a column's stored value, which may be null, into its rule's document.
func (r *rule) openDocument(c *table.Column, stored table.Value) (document, error) {
	text, err := storedText(c, stored)
	if err != nil {
		return nil, fmt.Errorf("the stored value %w", err)
	}
	if text != "null" && r.CheckJSON != nil && r.CheckJSON(text) != nil {
		return nil, unmergeable(c, text)
	}
	return r.newDocument(c, text), nil
}

// storedText returns a stored JSON value as compact JSON, the form that writes have.
func storedText(c *table.Column, stored table.Value) (string, error) {
	switch {
	case stored.State != table.Present:
		return "null", nil
	case c.Element != nil: // Its items were formatted by their type when it was loaded.
		return stored.S, nil
	default:
		return table.CompactJSON(stored.S)
	}
}

// documents holds the JSON columns of a row that are being edited. Each supersedes its entry in Row.Values.
type documents struct {
	// byColumn is nil for a column whose value is in Row.Values.
	byColumn []document
	// sketches is by column too, and is nil until the row has one. See sketch.go.
	sketches []sketch
	// compacted is set once compactStored has seen the row.
	compacted bool
}

func (d *documents) footprint() int {
	return int(unsafe.Sizeof(*d)) + (len(d.byColumn)+len(d.sketches))*int(unsafe.Sizeof(document(nil)))
}

// An edit is the planned change of a column's document.
type edit struct {
	column   int
	document document
	apply    func()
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

// planEdit plans to merge a written value into a column's document, which it opens if need be.
func (b *Batch) planEdit(row *Row, c *table.Column, cell *table.Cell, stored table.Value) error {
	column := cell.Column
	doc := row.document(column)
	if doc == nil {
		opened, err := b.plan.rules[column].openDocument(c, stored)
		if err != nil {
			return err
		}
		doc = opened
		if len(stored.S) >= keepOpenBytes {
			b.put(row, column, &superseded)
			b.holdDocument(row, column, doc)
		}
	}
	apply, size, err := doc.plan(cell.S)
	if err != nil {
		return err
	}
	if size > table.MaxDocumentBytes {
		return fmt.Errorf("the value %w", table.ErrDocumentSize)
	}
	b.plan.set(column, &superseded)
	b.plan.edits = append(b.plan.edits, edit{column: column, document: doc, apply: apply, size: size})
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

// holdDocument gives a document to a column that has none. It must not change until it is
// dropped, because Bytes counts it at the footprint that it has now.
func (b *Batch) holdDocument(row *Row, column int, open document) {
	b.documentsOf(row).byColumn[column] = open
	b.bytes += open.footprint()
}

// dropDocument forgets a column's document or sketch, if it has one. row.documents must not be nil.
func (b *Batch) dropDocument(row *Row, column int) {
	if dropped := row.documents.byColumn[column]; dropped != nil {
		b.bytes -= dropped.footprint()
		row.documents.byColumn[column] = nil
	}
	b.dropSketch(row, column)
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

// closeDocuments turns the documents and sketches that are being edited back into values.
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
	b.closeSketches(row)
	b.dropDocuments(row)
}
