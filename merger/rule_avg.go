package merger

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unsafe"

	"github.com/cockroachdb/apd/v3"

	"mergeq/table"
)

// avgRule keeps the mean of a number. Each value must fit the column, and so their mean does too.
var avgRule = &rule{
	Rule: table.Rule{
		Name:        "avg",
		NeedsStored: true,
		CountsTwice: true,
		KeepsState:  true,
		Empty:       table.NullValue,
		Accepts:     func(f *table.Field) bool { return f.Type == table.Float || f.Type == table.Decimal },
		Read:        readAveraged,
		Commutes:    alwaysCommutes,
	},
	openSketch: openMean,
}

// readAveraged does not round a decimal to the column's scale, since only the mean is stored there.
func readAveraged(c *table.Column, raw string) (table.Value, error) {
	text := table.Unquote(raw)
	value, err := c.Parse(text)
	if err != nil || c.Type != table.Decimal || c.Precision == 0 {
		return value, err
	}
	return anyNumber.Parse(text)
}

// A mean is the sketch of the avg rule. Its sum is exact, so it never overflows and does not depend on the
// order of the values. A float counts as its shortest decimal. The state is text: the sum, a slash and the count.
type mean struct {
	field *table.Field
	sum   apd.Decimal
	count uint64
}

const (
	// maxMeanBytes is enough for the sum of any values within table.MaxDigits, and their count.
	maxMeanBytes = 2*table.MaxDigits + 64
	// extraPlaces is how many more decimal places a mean has than its sum, if the column has no scale.
	extraPlaces = 16
	// maxFloatPlaces keeps a decimal that the database stores as a float within the range that it is trusted with.
	maxFloatPlaces = 290
)

func openMean(c *table.Column, state string) (sketch, error) {
	m := &mean{field: &c.Field}
	if state == "" {
		return m, nil
	}
	if len(state) > maxMeanBytes || strings.Trim(state, "0123456789-./") != "" {
		return nil, errDamagedState
	}
	sum, count, _ := strings.Cut(state, "/")
	var err error
	m.count, err = strconv.ParseUint(count, 10, 63)
	if err != nil || m.count == 0 {
		return nil, errDamagedState
	}
	if _, _, err := m.sum.SetString(sum); err != nil {
		return nil, errDamagedState
	}
	if _, err := m.field.Parse(m.quotient()); err != nil {
		return nil, fmt.Errorf("has a mean that does not fit the column (%w)", err)
	}
	return m, nil
}

// add has no errors to handle: the value has been parsed before, and is far within the library's range.
func (m *mean) add(value table.Value) {
	var addend apd.Decimal
	if x := value.Float(); m.field.Type == table.Float && x == math.Trunc(x) && math.Abs(x) <= 1<<24 {
		addend.SetInt64(int64(x)) // Most values are small whole numbers, which need not go through text.
	} else {
		_, _, _ = addend.SetString(m.field.Format(value))
	}
	_, _ = apd.BaseContext.Add(&m.sum, &m.sum, &addend)
	m.count++
}

func (m *mean) result() table.Value { return m.field.Stored(m.quotient()) }

// plainSum returns the sum in the one spelling that equal sums share.
func (m *mean) plainSum() string {
	if m.sum.IsZero() {
		return "0"
	}
	return table.TrimFraction(m.sum.Text('f'))
}

// quotient returns the mean, rounded to what the field holds.
func (m *mean) quotient() string {
	sum := m.plainSum()
	exact, _ := new(big.Rat).SetString(sum)
	exact.Quo(exact, new(big.Rat).SetUint64(m.count))

	switch f := m.field; {
	case f.Type == table.Float:
		nearest, _ := exact.Float64()
		return strconv.FormatFloat(nearest, 'g', -1, 64)
	case f.Precision != 0:
		return exact.FloatString(max(f.Scale, 0))
	case f.Significant != 0:
		nearest, _ := exact.Float64()
		rounded, _ := new(big.Rat).SetString(strconv.FormatFloat(nearest, 'e', f.Significant-1, 64))
		if rounded == nil {
			return sum // It is past a float's range, which the field then says.
		}
		return table.TrimFraction(rounded.FloatString(maxFloatPlaces))
	default:
		_, fraction, _ := strings.Cut(sum, ".")
		places := min(len(fraction)+extraPlaces, cmp.Or(f.MaxFraction, table.MaxDigits))
		return table.TrimFraction(exact.FloatString(places))
	}
}

func (m *mean) encode() []byte { return fmt.Appendf(nil, "%s/%d", m.plainSum(), m.count) }

func (m *mean) footprint() int { return int(unsafe.Sizeof(*m)) + m.sum.Coeff.BitLen()/8 }
