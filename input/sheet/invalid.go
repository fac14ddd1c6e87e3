package sheet

// With Options.KeepBadRows, a row that cannot be converted is queued all the same, and the update makes a reject of it.
// So it must become a write that no table can take: see table.AppendBadRow and table.AppendBadCell. A row with a bad
// cell is otherwise as usual, so it keeps its id, and a table that does not read the field is not at fault.

import (
	"bytes"

	"mergeq/input/spelling"
	"mergeq/table"
)

// keepsBadCell reports whether a cell with some fault is to make its write invalid, and not refuse the file.
func (r *Reader) keepsBadCell(err error) bool {
	return r.options.KeepBadRows && !spelling.IsAmbiguous(err)
}

// keepBadRow adds an invalid write for the row that was split last, or returns the row's fault if that refuses the file.
func (r *Reader) keepBadRow(bad *Error) error {
	if !r.options.KeepBadRows {
		return bad
	}
	r.totals.incomplete = true
	row := string(bytes.TrimRight(r.splitter.row, "\r\n"))
	r.out.Write(table.AppendBadRow(r.out.AvailableBuffer(), row, bad.Error()))
	return nil
}
