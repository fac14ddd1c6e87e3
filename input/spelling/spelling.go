// Package spelling turns numbers, dates and booleans as people write them into the forms that
// tables read. It never guesses: a value with two readings is an error that names the cure.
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

// A Mark is what stands before a number's fraction.
type Mark string

// The decimal marks.
const (
	Comma Mark = "comma"
	Point Mark = "point"
)

// Options settle what would be ambiguous. Each may be empty.
type Options struct {
	DateOrder DateOrder
	Decimal   Mark
}

// Check reports an option that has no meaning.
func (o Options) Check() error {
	switch {
	case o.DateOrder != "" && o.DateOrder != DayFirst && o.DateOrder != MonthFirst:
		return fmt.Errorf("the date order must be dmy or mdy, not %.20q", o.DateOrder)
	case o.Decimal != "" && o.Decimal != Comma && o.Decimal != Point:
		return fmt.Errorf("the decimal mark must be comma or point, not %.20q", o.Decimal)
	}
	return nil
}

// A Speller reads the values of one input.
type Speller struct {
	Options
	// PointUsual is set for formats in which 1.234 is taken to have a decimal point.
	PointUsual bool

	// assumed is a number that was read by PointUsual, and contrary is one with a decimal comma.
	assumed, contrary string
}

// Value respells text for a column. What it cannot read it leaves for the table to judge.
func (s *Speller) Value(column *table.ColumnDefinition, text string) (string, error) {
	var plain string
	var err error
	switch column.Type {
	case table.Int, table.Float, table.Decimal:
		plain, err = s.number(tidy(text), column.Type == table.Int)
	case table.Date, table.Timestamp:
		plain, err = s.time(tidy(text), column.Epoch != "")
	case table.Bool:
		plain = booleans[strings.ToLower(tidy(text))]
	case table.UUID:
		plain = tidy(text)
	case table.Bytes:
		return hexBytes(text)
	}
	if err != nil {
		return "", Refuse("%.60q %w", text, err)
	}
	if plain == "" {
		return text, nil
	}
	return plain, nil
}

var booleans = map[string]string{
	"true": "true", "t": "true", "yes": "true", "y": "true", "on": "true", "1": "true",
	"false": "false", "f": "false", "no": "false", "n": "false", "off": "false", "0": "false",
}

var typography = strings.NewReplacer("\u2212", "-", "\u00a0", " ", "\u202f", " ", "\u2009", " ", "\u2019", "'")

// tidy puts ASCII in place of its typographic and full-width likenesses.
func tidy(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r > '~' }) {
		text = typography.Replace(width.Fold.String(text))
	}
	return strings.TrimSpace(text)
}
