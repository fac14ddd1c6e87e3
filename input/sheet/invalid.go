package sheet

// With Options.KeepBadRows, a row that cannot be converted is queued all the same, and the update makes a reject of it.
// So it must become a write that no table can take. The cell's own text would not do: with decimal=comma,
// 1.5 is a mistake, but a table would read it. The write holds the reason too, since only the reject can show that.

import (
	"bytes"
	"fmt"

	"mergeq/input/spelling"
	"mergeq/table"
)

// keeps reports whether a row with some fault is to become an invalid write.
func (r *Reader) keeps(err error) bool { return r.options.KeepBadRows && !spelling.IsAmbiguous(err) }

// keepBadRow adds an invalid write for the row that was split last, or returns the row's fault if that refuses the file.
// The write is a string, and so has no id or key: where cells are missing or spare, any may be under the wrong heading.
func (r *Reader) keepBadRow(bad *Error) error {
	if !r.keeps(bad.Err) {
		return bad
	}
	r.totals.incomplete = true
	text := fmt.Sprintf("%s. The row is: %s", bad, bytes.TrimRight(r.splitter.row, "\r\n"))
	r.out.Write(table.AppendString(r.out.AvailableBuffer(), text))
	return nil
}

// appendBadField appends a member that its column cannot take, for a cell that could not be converted.
// The rest of the write is as usual, so it keeps its id, and a table that does not read the field is not at fault.
func appendBadField(out []byte, column *table.ColumnDefinition, text string, err error) []byte {
	if column.Type == table.JSON {
		// Such a column takes any value, but not two.
		out = table.AppendString(appendName(out, column.Name), text)
		out = append(out, ',')
	}
	out = append(appendName(out, column.Name), '{')
	out = table.AppendString(appendName(out, "cell"), text)
	out = append(out, ',')
	out = table.AppendString(appendName(out, "error"), err.Error())
	return append(out, '}')
}
