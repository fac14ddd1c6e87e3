package table

import (
	"cmp"
	"fmt"
	"time"
)

// maxRoutedBytes bounds the values of one write in all the tables, each of which decodes its own.
const maxRoutedBytes = 4 * MaxWriteBytes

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
	matches, repeatedPath := m.matches()
	if !matches {
		return
	}
	t, d := m.table, m.decoder
	w.Text = text
	m.writeContext = *context
	m.closed = None
	m.begin()
	if repeatedPath != "" {
		m.refuse("", `%q, which "where" reads, is given twice`, repeatedPath)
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
	m.end(w)
	d.size += m.size

	if m.fault == nil && m.closed != None {
		m.noteClosed()
	}
	if m.fault != nil && d.router.shared {
		m.fault.Table = t.Name
	}
	w.Fault = m.fault
}

// matches reports whether the table gets the current write. A path that the write gives twice counts
// as a match, and is returned, so that the write becomes invalid and is not silently passed over.
func (m *mapper) matches() (matches bool, repeatedPath string) {
	d := m.decoder
	for i, node := range m.route.conditions {
		c := &m.table.conditions[i]
		raw := d.paths.values[node]
		switch {
		case raw == c.first:
			continue
		case raw == repeated:
			repeatedPath = c.name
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
	return true, repeatedPath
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
	default:
		m.readCell(column, raw)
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

// A decodedValue is the last JSON that a reading was given, and what that became.
type decodedValue struct {
	raw   string
	value Value
}

// readCell decodes a column's JSON value, unless its reading has just done so, and adds it to the current write.
func (m *mapper) readCell(column int, raw string) {
	c := &m.table.Open[column]
	last := &m.decoder.decoded[m.route.readings[column]]
	value := last.value
	var err error
	if raw != last.raw {
		value, err = m.decode(c, raw)
		// A value that is larger than its text is not kept, since nothing accounts for the memory.
		if err == nil && len(value.S) <= len(raw) {
			last.raw = raw
			last.value = value
		}
	}
	switch {
	case c.source.bucketing == nil || raw == "null":
		m.addCell(column, value, raw, err)
		m.checkBounds(c, value, raw)
	case err != nil:
		m.fail(c.Name, err.Error(), "is not a time")
	default:
		m.addTime(column, value, raw)
	}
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

	// An incoming write has no time of queueing yet. Only the first closed column is reported.
	mayBeClosed := c.source.closeAfter != nil && !m.incoming && m.closed == None
	if mayBeClosed && m.sentAt.After(m.closingTime(column)) {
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
