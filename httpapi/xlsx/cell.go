package xlsx

import (
	"encoding/xml"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"mergeq/table"
)

// Excel's limits on a value.
const (
	// maxCellLength counts UTF-16 code units.
	maxCellLength = 32_767
	// maxDigits is how many significant digits of a number Excel shows, and keeps when the cell is edited.
	maxDigits = 15
	// maxDecimalPlaces is the most that a number's format may have.
	maxDecimalPlaces = 30
	// smallestFloat is the smallest normal float. Excel reads anything smaller as 0.
	smallestFloat = 0x1p-1022
)

// Excel holds a time as a float, which counts days from dayZero.
var (
	dayZero = time.Date(1899, time.December, 30, 0, 0, 0, 0, time.UTC)
	// firstTime is the earliest time that is written as a date. Excel takes 1900 for a leap year, so its earlier dates are a day off.
	firstTime = time.Date(1900, time.March, 1, 0, 0, 0, 0, time.UTC)
	endOfTime = time.Date(10000, time.January, 1, 0, 0, 0, 0, time.UTC)
	// From endOfMicroseconds on, the float is too coarse to tell one microsecond from the next.
	endOfMicroseconds = dayZero.AddDate(0, 0, 1<<16)
)

const secondsPerDay = 24 * 60 * 60

// A cellKind is a cell's type, as the file names it.
type cellKind string

const (
	textCell   cellKind = "inlineStr"
	numberCell cellKind = "n"
	boolCell   cellKind = "b"
)

type cell struct {
	kind  cellKind
	style style
	value string
}

func text(value string) cell { return cell{kind: textCell, style: textStyle, value: value} }

// newCell returns a value that is not null in Excel's own type, if that holds it exactly, or else as text.
func newCell(f *table.Field, v table.Value) cell {
	if v.State == table.Foreign {
		return text(v.S)
	}
	c := text(f.Format(v))
	switch f.Type {
	case table.Bool:
		return cell{kind: boolCell, style: generalStyle, value: strconv.FormatInt(v.N, 10)}
	case table.Int, table.Decimal:
		if places, ok := decimalPlaces(c.value); ok {
			return cell{kind: numberCell, style: firstDecimalStyle + style(places), value: c.value}
		}
	case table.Float:
		if x := math.Abs(v.Float()); x == 0 || x >= smallestFloat && x <= math.MaxFloat64 {
			return cell{kind: numberCell, style: generalStyle, value: c.value}
		}
	case table.Date:
		if v.N >= firstTime.Unix()/secondsPerDay && v.N < endOfTime.Unix()/secondsPerDay {
			return timeCell(time.Unix(v.N*secondsPerDay, 0), dateStyle)
		}
	case table.Timestamp:
		if t := time.UnixMicro(v.N); holdsTime(t) {
			return timeCell(t, timestampStyle(t))
		}
	default:
	}
	return c
}

// decimalPlaces returns how many digits follow a number's point, and whether Excel can show all of its digits.
func decimalPlaces(number string) (places int, ok bool) {
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(number, "-"), ".")
	significant := strings.TrimLeft(whole+strings.TrimRight(fraction, "0"), "0")
	onlyDigits := strings.Trim(significant, "0123456789") == "" // A database may hold NaN.
	return len(fraction), onlyDigits && len(significant) <= maxDigits && len(fraction) <= maxDecimalPlaces
}

// holdsTime reports whether an Excel date can hold a time exactly.
func holdsTime(t time.Time) bool {
	end := endOfTime
	if t.Nanosecond()%int(time.Millisecond) != 0 {
		end = endOfMicroseconds
	}
	return !t.Before(firstTime) && t.Before(end)
}

func timestampStyle(t time.Time) style {
	if t.Nanosecond() == 0 {
		return secondsStyle
	}
	return millisecondsStyle
}

func timeCell(t time.Time, s style) cell {
	days := float64(t.UnixMicro()-dayZero.UnixMicro()) / (secondsPerDay * 1e6)
	return cell{kind: numberCell, style: s, value: strconv.FormatFloat(days, 'f', -1, 64)}
}

// splitText cuts text, between characters, into pieces that each fit in a cell.
func splitText(text string) []string {
	var pieces []string
	start, length := 0, 0
	for i, r := range text {
		if length+utf16.RuneLen(r) > maxCellLength {
			pieces = append(pieces, text[start:i])
			start, length = i, 0
		}
		length += utf16.RuneLen(r)
	}
	return append(pieces, text[start:])
}

var escapeStart = regexp.MustCompile(`^_x[0-9A-Fa-f]{4}`)

// escape returns text as XML. A character that XML cannot hold becomes an escape such as _x0001_, and so
// does an underscore that Excel would take for the start of one. A byte that is not UTF-8 becomes U+FFFD.
func escape(text string) string {
	var out strings.Builder
	start := 0
	for i, r := range text {
		if isOutsideXML(r) || r == '_' && readsAsEscape(text[i:]) {
			_ = xml.EscapeText(&out, []byte(text[start:i])) // A Builder takes any write.
			fmt.Fprintf(&out, "_x%04X_", r)
			start = i + utf8.RuneLen(r)
		}
	}
	_ = xml.EscapeText(&out, []byte(text[start:]))
	return out.String()
}

func isOutsideXML(r rune) bool {
	return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF
}

// readsAsEscape reports whether text begins like _x0041_. The last underscore may be the first of an escape that follows.
func readsAsEscape(text string) bool {
	start := escapeStart.FindString(text)
	next, _ := utf8.DecodeRuneInString(text[len(start):])
	return start != "" && (next == '_' || isOutsideXML(next))
}
