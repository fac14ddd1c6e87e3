package table

import (
	"cmp"
	"fmt"
	"time"
)

// maxRoutedBytes bounds the values of one write in all the tables, each of which decodes its own.
const maxRoutedBytes = 4 * MaxWriteBytes

// A route holds the nodes, in its router's trie, of the paths that one table reads.
type route struct {
	// columns is in step with the table's Columns. It has None for a column without a path.
	columns []int
	// conditions is in step with the table's conditions.
	conditions []int
	// op is the node of opField, or None for a table that ignores it.
	op int
}

// newRoute adds the paths of a table to a trie.
func newRoute(t *Table, trie *pathTrie) route {
	r := route{op: None}
	for i := range t.Columns {
		node := None
		c := &t.Open[i]
		// Only a write to the table itself can mean to set a count.
		readsNothing := c.source.path == nil || (c.CountsEveryWrite && t.Stream != "")
		if !readsNothing {
			node = trie.add(c.source.path)
		}
		r.columns = append(r.columns, node)
	}
	for _, c := range t.conditions {
		r.conditions = append(r.conditions, trie.add(c.path))
	}
	if t.Stream == "" {
		r.op = trie.add(path{opField})
	}
	return r
}

// A mapper makes one table's Write from the values that its decoder's pathReader has found.
type mapper struct {
	writeBuilder
	decoder *RoutedDecoder
	route   *route
	// periods holds, for each column with a bucket, the last one that it took.
	periods []period
	// closed is the first column whose period had closed when the current write was queued, or None.
	closed int
}

func newMapper(d *RoutedDecoder, t *Table, r *route) mapper {
	return mapper{writeBuilder: newWriteBuilder(t), decoder: d, route: r, periods: make([]period, len(t.Columns))}
}

// mapWrite fills in w, which is zero, unless the table's "where" does not match.
func (m *mapper) mapWrite(w *Write, text string, context *writeContext) {
	matches, unclear := m.matches()
	if !matches {
		return
	}
	t, d := m.table, m.decoder
	w.Text = text
	m.writeContext = *context
	m.closed = None
	m.size = 0
	m.begin()
	if unclear != "" {
		m.refuse("", `%q, which "where" reads, is given twice`, unclear)
	}
	if d.size > maxRoutedBytes {
		m.refuse("", "the write takes more than %d MiB in the stream's tables together", maxRoutedBytes>>20)
	}
	if t.Stream == "" {
		m.readOwnFields(w)
	}
	for column := 0; column < len(t.Columns) && m.fault == nil; column++ {
		m.mapColumn(column)
	}
	m.end(w, true)
	d.size += m.size

	if m.fault == nil && m.closed != None {
		m.noteClosed()
	}
	if m.fault != nil && d.router.shared {
		m.fault.Table = t.Name
	}
	w.Fault = m.fault
}

// matches reports whether the table gets the current write. If that depends on a path whose
// value is repeated, it does, and matches also returns the path.
func (m *mapper) matches() (matches bool, unclear string) {
	d := m.decoder
	for i, node := range m.route.conditions {
		c := &m.table.conditions[i]
		raw := d.paths.values[node]
		switch {
		case raw == repeated:
			unclear = c.name
			continue
		case raw == "":
			raw = "null"
		case isNested(raw):
			return false, ""
		}
		d.canonical = appendCanonical(d.canonical[:0], raw)
		if !c.values[string(d.canonical)] {
			return false, ""
		}
	}
	return true, unclear
}

// readOwnFields reads what only a table with its own stream heeds: the operation, and the fields that nothing reads.
func (m *mapper) readOwnFields(w *Write) {
	paths := &m.decoder.paths
	if raw := paths.values[m.route.op]; raw != "" {
		m.readOp(w, raw)
	}
	if paths.unknown != "" && m.table.UnknownFields != Ignore {
		m.refuseUnknown(Unquote(paths.unknown))
	}
}

// mapColumn gives the current write its cell for a column, if it has one.
func (m *mapper) mapColumn(column int) {
	c := &m.table.Open[column]
	s := &c.source
	if s.queuedAt {
		m.addTime(column, N(m.sentAt.UnixMicro()), QueuedAt)
		return
	}
	raw := m.input(column)
	switch {
	case raw == repeated:
		m.refuse(c.Name, "is given twice")
	case s.required && isMissing(raw):
		reason := fmt.Sprintf("is required, and the write has no value at %q", cmp.Or(m.table.Columns[column].From, c.Name))
		m.fail(c.Name, reason, reason)
	case raw == "":
		// The column is absent.
	case s.bucketing != nil && raw != "null":
		m.readTime(column, raw)
	default:
		value := m.readCell(column, raw)
		m.checkBounds(c, value, raw)
	}
}

// input returns the JSON that the current write gives a column, or "", or repeated.
func (m *mapper) input(column int) string {
	var raw string
	if node := m.route.columns[column]; node != None {
		raw = m.decoder.paths.values[node]
	}
	if fallback := m.table.Open[column].source.fallback; fallback != "" && isMissing(raw) {
		return fallback
	}
	return raw
}

func (m *mapper) checkBounds(c *Column, value Value, raw string) {
	if c.source.boundsField == nil || m.fault != nil {
		return
	}
	if err := c.source.checkBounds(value); err != nil {
		m.fail(c.Name, fmt.Sprintf("%.60s %v", raw, err), err.Error())
	}
}

// A decodedInstant is a time, and all that decoding it depended on.
type decodedInstant struct {
	raw       string
	epochUnit int64
	zone      *time.Location
	value     Value
}

// readTime is readCell for a column with a bucket.
func (m *mapper) readTime(column int, raw string) {
	c := &m.table.Open[column]
	last := &m.decoder.instant
	zone := c.source.bucketing.zone
	if raw != last.raw || c.epochUnit != last.epochUnit || (zone != last.zone && isDateAlone(Unquote(raw))) {
		value, err := c.decodeInput(raw)
		if c.epochUnit != 0 {
			err = m.checkEpoch(raw, err)
		}
		if err != nil {
			m.fail(c.Name, err.Error(), "is not a time")
			return
		}
		*last = decodedInstant{raw: raw, epochUnit: c.epochUnit, zone: zone, value: value}
	}
	m.addTime(column, last.value, raw)
}

// addTime adds the cell of a column that readsTime, and notes whether its period had closed.
func (m *mapper) addTime(column int, instant Value, raw string) {
	c := &m.table.Open[column]
	if m.untimed && (c.source.queuedAt || c.source.closeAfter != nil) {
		m.refuse(c.Name, "needs the time when the write was queued, and its record has its producer's: retry the reject to trust that")
	}
	m.checkBounds(c, instant, raw)
	p := &m.periods[column]
	value, err := c.timeValue(instant.N, p)
	if err != nil {
		err = aboutValue(Unquote(raw), err)
	}
	m.addCell(column, value, raw, err)

	judged := c.source.closeAfter != nil && !m.incoming && m.closed == None
	if judged && m.sentAt.After(m.closingTime(column)) {
		m.closed = column
	}
}

// closingTime returns when the period that a column last took closes.
func (m *mapper) closingTime(column int) time.Time {
	closeAfter := time.Duration(*m.table.Open[column].source.closeAfter)
	return time.UnixMicro(m.periods[column].end).Add(closeAfter)
}

// noteClosed gives a write that is otherwise valid the fault of its closed period.
func (m *mapper) noteClosed() {
	c := &m.table.Open[m.closed]
	start := time.UnixMicro(m.periods[m.closed].start).In(c.source.bucketing.zone)
	m.refuse(c.Name, "the period that starts at %s closed at %s, before the write was queued: retry the reject to apply it",
		start.Format(time.RFC3339), m.closingTime(m.closed).UTC().Format(time.RFC3339))
	m.fault.Closed = true
}

// keyValues returns what the current write gives the columns of the key, for HasKey. It overlooks all else.
func (m *mapper) keyValues(queuedAt time.Time) []Value {
	values := make([]Value, len(m.table.KeyColumns))
	for i, column := range m.table.KeyColumns {
		c := &m.table.Open[column]
		switch raw := m.input(column); {
		case c.source.queuedAt:
			values[i] = N(queuedAt.UnixMicro())
		case isMissing(raw) || raw == repeated:
			// The value stays absent.
		case c.source.readsTime():
			values[i], _ = c.decodeInput(raw) // An error leaves it absent.
		default:
			values[i] = c.decodeLeniently(raw)
		}
		if c.source.readsTime() && values[i].State == Present {
			values[i], _ = c.timeValue(values[i].N, &m.periods[column])
		}
	}
	return values
}
