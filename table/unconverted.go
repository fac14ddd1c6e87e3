package table

// Where invalid writes become rejects, a row of CSV that cannot be converted is queued as a write that no table can take.
// That write holds the reason, since nothing else reaches the update. This file has both the writing and the reading of it.
// A reason only rewords the fault of a write that is invalid anyway, so a sender's own text in these forms changes no row.

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
)

const (
	badRowStart  = "CSV "
	badRowMiddle = ". The row is: "
	badCellStart = `:{"error":`

	maxReasonBytes = 1024
)

// AppendBadRow appends an invalid write for a row whose cells cannot be matched to fields.
// It is a string, and so has no id or key: where cells are missing or spare, any may be under the wrong heading.
func AppendBadRow(out []byte, row, reason string) []byte {
	return AppendString(out, badRowStart+reason+badRowMiddle+row)
}

// AppendBadCell appends a member that a column cannot take, for a cell that could not be converted.
// The cell's own text would not do: with a decimal comma 1.5 is a mistake, but a column would read it.
func AppendBadCell(out []byte, column *ColumnDefinition, cell, reason string) []byte {
	if column.Type == JSON {
		// Such a column takes any value, but not two.
		out = append(AppendString(out, column.Name), ':')
		out = append(AppendString(out, cell), ',')
	}
	out = append(AppendString(out, column.Name), badCellStart...)
	out = append(AppendString(out, reason), `,"cell":`...)
	return append(AppendString(out, cell), '}')
}

// notObjectFault returns the fault of JSON that stands where a write should, but is no object.
func notObjectFault(index int, raw string) *WriteError {
	fault := newFault(index, "", notAnObject, raw)
	if reason, _, found := strings.Cut(raw, badRowMiddle); found && strings.HasPrefix(raw, `"`+badRowStart) {
		reword(fault, reason+`"`)
	}
	return fault
}

// explainBadCell gives a write's fault the reason that AppendBadCell left in the field of the faulty column, if it left one.
func (t *Table) explainBadCell(fault *WriteError, write string) {
	if !strings.Contains(write, badCellStart) {
		return
	}
	for i := range t.Columns {
		column := &t.Columns[i]
		if column.Name != fault.Column {
			continue
		}
		member := string(AppendString(nil, cmp.Or(column.From, column.Name))) + badCellStart
		_, rest, _ := strings.Cut(write, member)
		if reason, _, found := strings.Cut(rest, `,"cell":`); found {
			reword(fault, reason)
		}
	}
}

// reword gives a fault the reason in a JSON string. Any sender can write one, so it must be a short line of text.
func reword(fault *WriteError, quoted string) {
	var reason string
	if len(quoted) > maxReasonBytes || json.Unmarshal([]byte(quoted), &reason) != nil {
		return
	}
	if reason != "" && !strings.ContainsFunc(reason, unicode.IsControl) {
		fault.Reason = reason
	}
}
