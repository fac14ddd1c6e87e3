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
	// Key is the canonical key, or empty for a table without one. While Table.NeedsCollating holds, it is provisional.
	Key string
	// Cells are the columns that the write gives, those of the key among them, in no fixed order.
	Cells []Cell
	// Text is the object as it was sent.
	Text string
	// Fault is why the table cannot take the write. A Decoder returns it as its error instead.
	// Unless it is Closed, the write's key and cells may be incomplete.
	Fault *WriteError
}

// Matched reports whether the table gets the write, valid or not, because its "where" matches.
func (w *Write) Matched() bool { return w.Op != "" || w.Fault != nil }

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
	// Closed is set when all that is wrong is that the write was queued after its period had closed.
	// The write is whole, so an operator's retry can apply it.
	Closed bool
	// Table names the table that cannot take a write of a shared stream. It is empty for any other fault.
	Table string
}

func (e *WriteError) Error() string { return fmt.Sprintf("write %d: %s", e.Index+1, e.Detail()) }

// Detail is the error without the write's position.
func (e *WriteError) Detail() string {
	detail := e.Reason
	if e.Column != "" {
		detail = fmt.Sprintf("column %.80q: %s", e.Column, detail)
	}
	if e.Table != "" {
		detail = fmt.Sprintf("table %q: %s", e.Table, detail)
	}
	return detail
}

// A Memory holds the parts of many writes, so that decoding one allocates nothing.
type Memory struct {
	cells  []Cell
	keys   []byte
	writes []Write
}

// newWrites returns so many zero writes. Like reserve, it copies nothing.
func (m *Memory) newWrites(count int) []Write {
	if len(m.writes)+count > cap(m.writes) {
		m.writes = make([]Write, 0, 2*cap(m.writes)+count)
	}
	start := len(m.writes)
	m.writes = m.writes[:start+count]
	return m.writes[start:]
}

// reserve makes room for a write of so many columns. If that takes a new array, the earlier
// writes keep the old one, so nothing is copied.
func (m *Memory) reserve(columns int) {
	if len(m.cells)+columns > cap(m.cells) {
		m.cells = make([]Cell, 0, 2*cap(m.cells)+columns)
	}
}

// add fills in a cell where it lies. Appending one would copy it, which takes a tenth of the time of decoding.
func (m *Memory) add(column int, v Value) {
	m.cells = m.cells[:len(m.cells)+1]
	cell := &m.cells[len(m.cells)-1]
	cell.Value = v
	cell.Column = column
}

// Reset ends the life of the writes in m, and lets others take their place.
func (m *Memory) Reset() {
	clear(m.cells)
	m.cells = m.cells[:0]
	m.keys = m.keys[:0]
	clear(m.writes)
	m.writes = m.writes[:0]
}
