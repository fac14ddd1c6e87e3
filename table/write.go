package table

import "fmt"

// A Cell is one column of a write.
type Cell struct {
	Value
	// Column indexes Table.Open.
	Column int
}

// A Write is one checked JSON object. Its cells and key belong to the Memory that it was decoded into,
// and its strings point into the decoded text. Whoever keeps a part for longer than those must copy it.
type Write struct {
	Op Op
	// Key is the canonical key, or empty for a table without one.
	Key string
	// Cells are the columns that the write gives, those of the key among them, in the order in which they were sent.
	Cells []Cell
	// Text is the object as it was sent.
	Text string
}

// Value returns a column of the write, which may be absent.
func (w *Write) Value(column int) Value {
	for i := range w.Cells {
		if w.Cells[i].Column == column {
			return w.Cells[i].Value
		}
	}
	return Value{}
}

// A WriteError says why one write cannot be taken.
type WriteError struct {
	// Index counts the writes before this one.
	Index int
	// Column is empty if the fault is in the write as a whole.
	Column string
	Reason string
	// Cause is the Reason without any of the write's values, for a log.
	Cause string
	// Malformed is set when the text is not JSON, so that nothing after it can be read.
	Malformed bool
}

func (e *WriteError) Error() string { return fmt.Sprintf("write %d: %s", e.Index+1, e.Detail()) }

// Detail is the error without the write's position.
func (e *WriteError) Detail() string {
	if e.Column == "" {
		return e.Reason
	}
	return fmt.Sprintf("column %.80q: %s", e.Column, e.Reason)
}

// A Memory holds the parts of many writes, so that decoding one allocates nothing.
type Memory struct {
	cells []Cell
	keys  []byte
}

// reserve makes room for a write of so many columns. If that takes a new array, the earlier
// writes keep the old one, so nothing is copied.
func (m *Memory) reserve(columns int) {
	if len(m.cells)+columns > cap(m.cells) {
		m.cells = make([]Cell, 0, 2*cap(m.cells)+columns)
	}
}

func (m *Memory) add(column int, v Value) { m.cells = append(m.cells, Cell{Value: v, Column: column}) }

// Reset ends the life of the writes in m, and lets others take their place.
func (m *Memory) Reset() {
	clear(m.cells)
	m.cells = m.cells[:0]
	m.keys = m.keys[:0]
}
