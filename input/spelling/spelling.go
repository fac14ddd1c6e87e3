// Package spelling converts values as people type them, such as "1.234,5" or "4 March 2024", into the
// plain forms that package table reads. A spelling is one such way to type a value.
//
// It never guesses. A value with two readings is refused, with an error that names the option which
// settles it. A value with no reading is passed on unchanged, so that table reports it as it does any other.
//
// Speller.Value converts one value, and hands it by type to number.go, time.go or postgres.go. json.go does
// that for each string in a JSON body, and package sheet for each cell of a CSV file. Before either, charset.go
// decodes the input to UTF-8. refusal.go has the errors, which can be logged without the user's data.
package spelling

import (
	"fmt"
	"strings"

	"golang.org/x/text/width"

	"mergeq/table"
)

// A DateOrder says whether 03/04/2024 is in April or in March.
type DateOrder string

// The date orders.
const (
	DayFirst   DateOrder = "dmy"
	MonthFirst DateOrder = "mdy"
)

// A DecimalMark is the character before a number's fraction.
type DecimalMark string

// The decimal marks.
const (
	Comma DecimalMark = "comma"
	Point DecimalMark = "point"
)

// Options settle what would otherwise be ambiguous. Each may be empty.
type Options struct {
	DateOrder DateOrder
	Decimal   DecimalMark
}

// Check returns an error if an option has an unknown value.
func (o Options) Check() error {
	if o.DateOrder != "" && o.DateOrder != DayFirst && o.DateOrder != MonthFirst {
		return fmt.Errorf("the date order must be dmy or mdy, not %.20q", o.DateOrder)
	}
	if o.Decimal != "" && o.Decimal != Comma && o.Decimal != Point {
		return fmt.Errorf("the decimal mark must be comma or point, not %.20q", o.Decimal)
	}
	return nil
}

// A Speller converts the values of one input. It is not safe for concurrent use.
type Speller struct {
	Options
	// PointUsual is set for formats in which 1.234 is taken to have a decimal point, unless Options say otherwise.
	PointUsual bool

	// assumedPoint is the last ambiguous number that PointUsual settled, and seenComma is the last number
	// that could only have a decimal comma. An input with both contradicts itself.
	assumedPoint, seenComma string
}

// Value returns text in the plain form of a column's type, or unchanged if it has no known spelling.
// An error comes from Refuse.
func (s *Speller) Value(column *table.ColumnDefinition, text string) (string, error) {
	// Each conversion returns an empty string for text that it does not recognise.
	var plain string
	var err error
	switch column.Type {
	case table.Int, table.Float, table.Decimal:
		plain, err = s.plainNumber(normalize(text), column.Type == table.Int)
	case table.Date, table.Timestamp:
		plain, err = s.plainTime(normalize(text), column.Epoch != "")
	case table.Bool:
		plain = plainBool(normalize(text))
	case table.UUID:
		plain = normalize(text)
	case table.Bytes:
		return hexToBase64(text)
	}
	if err != nil {
		return "", Refuse("%.60q %w", text, err)
	}
	if plain == "" {
		return text, nil
	}
	return plain, nil
}

func plainBool(text string) string {
	switch strings.ToLower(text) {
	case "true", "t", "yes", "y", "on", "1":
		return "true"
	case "false", "f", "no", "n", "off", "0":
		return "false"
	default:
		return ""
	}
}

var typographyToASCII = strings.NewReplacer(
	"\u2212", "-", // minus sign
	"\u00a0", " ", // no-break space
	"\u202f", " ", // narrow no-break space
	"\u2009", " ", // thin space
	"\u2019", "'", // right single quotation mark
)

// normalize trims text, and replaces typographic and full-width characters with their ASCII equivalents.
func normalize(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r > '~' }) {
		text = typographyToASCII.Replace(width.Fold.String(text))
	}
	return strings.TrimSpace(text)
}
