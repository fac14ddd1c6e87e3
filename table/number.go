package table

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"
)

// MaxDigits limits the digits on either side of a number's point, with its exponent written out.
const MaxDigits = 1000

var (
	errNotNumber = errors.New("is not a number")
	errTooLong   = fmt.Errorf("has more than %d digits before or after the point", MaxDigits)

	// exact has room for any sum of two numbers within MaxDigits, and rounds as PostgreSQL does.
	exact = apd.Context{
		Precision: 2*MaxDigits + 1, MaxExponent: apd.MaxExponent, MinExponent: apd.MinExponent,
		Traps: apd.DefaultTraps, Rounding: apd.RoundHalfUp,
	}
)

func parseNumber(d *apd.Decimal, text string) error {
	if len(text) > 2*MaxDigits+16 {
		return errTooLong
	}
	if _, _, err := d.SetString(text); err != nil || d.Form != apd.Finite {
		return errNotNumber
	}
	return checkDigits(d)
}

func checkDigits(d *apd.Decimal) error {
	if d.NumDigits()+int64(d.Exponent) > MaxDigits || d.Exponent < -MaxDigits {
		return errTooLong
	}
	return nil
}

// plain spells a number as a database gives it back: no exponent, and no sign on zero.
func plain(d *apd.Decimal) string {
	if d.IsZero() {
		d.Negative, d.Exponent = false, min(d.Exponent, 0)
	}
	return d.Text('f')
}

// TrimFraction removes the zeros that end the fraction of a number without an exponent.
func TrimFraction(number string) string {
	if !strings.Contains(number, ".") {
		return number
	}
	return strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
}

func (f *Field) parseInt(text string) (Value, error) {
	if n, err := strconv.Atoi(text); err == nil {
		return f.fitInt(int64(n))
	}
	var d apd.Decimal
	if err := parseNumber(&d, text); err != nil {
		return Value{}, err
	}
	whole := TrimFraction(plain(&d))
	if strings.Contains(whole, ".") {
		return Value{}, errors.New("is not a whole number")
	}
	n, err := strconv.ParseInt(whole, 10, 64)
	if err != nil {
		return Value{}, f.outOfRange()
	}
	return f.fitInt(n)
}

func (f *Field) fitInt(n int64) (Value, error) {
	if f.Bits != 0 && n>>(f.Bits-1) != n>>63 {
		return Value{}, f.outOfRange()
	}
	return N(n), nil
}

func (f *Field) parseFloat(text string) (Value, error) {
	bits := 64
	if f.Bits == 32 {
		bits = 32
	}
	x, err := strconv.ParseFloat(text, bits)
	if errors.Is(err, strconv.ErrSyntax) || strings.ContainsAny(text, "nNxX_") {
		return Value{}, errNotNumber
	}
	return f.fitFloat(x)
}

func (f *Field) fitFloat(x float64) (Value, error) {
	if f.Bits == 32 {
		x = float64(float32(x))
	}
	if math.IsInf(x, 0) || math.IsNaN(x) {
		return Value{}, f.outOfRange()
	}
	return F(x), nil
}

func (f *Field) parseDecimal(text string) (Value, error) {
	var d apd.Decimal
	if err := parseNumber(&d, text); err != nil {
		return Value{}, err
	}
	return f.fitDecimal(&d)
}

func (f *Field) fitDecimal(d *apd.Decimal) (Value, error) {
	if f.Precision != 0 {
		if _, err := exact.Quantize(d, d, int32(-f.Scale)); err != nil || d.NumDigits() > int64(f.Precision) {
			return Value{}, fmt.Errorf("is out of range for %s(%d,%d)", f.SQL, f.Precision, f.Scale)
		}
	}
	text := plain(d)
	return S(text), cmp.Or(checkDigits(d), f.checkSignificant(text))
}

func (f *Field) checkSignificant(number string) error {
	if f.Significant != 0 && (len(number) > 300 || len(strings.Trim(strings.Replace(number, ".", "", 1), "-0")) > f.Significant) {
		return fmt.Errorf("has more than the %d digits that a %s column keeps exactly", f.Significant, f.SQL)
	}
	return nil
}

func (f *Field) outOfRange() error { return fmt.Errorf("is out of range for %s", f.SQL) }

// Add returns the sum of two present numbers, or an error if the field cannot hold it.
func (f *Field) Add(a, b Value) (sum Value, err error) {
	switch {
	case f.Type == Float:
		sum, err = f.fitFloat(a.Float() + b.Float())
	case f.Type != Int:
		sum, err = f.addDecimals(a.S, b.S)
	case (a.N+b.N > a.N) != (b.N > 0):
		err = f.outOfRange()
	default:
		sum, err = f.fitInt(a.N + b.N)
	}
	if err != nil {
		return Value{}, fmt.Errorf("the sum of %.40s and %.40s %w", f.Format(a), f.Format(b), err)
	}
	return sum, nil
}

func (f *Field) addDecimals(a, b string) (Value, error) {
	if sum, ok := addSmall(a, b); ok && f.Precision == 0 && f.Significant == 0 {
		return S(sum), nil
	}
	var x, y apd.Decimal
	if err := cmp.Or(parseNumber(&x, a), parseNumber(&y, b)); err != nil {
		return Value{}, err
	}
	if _, err := exact.Add(&x, &x, &y); err != nil {
		return Value{}, f.outOfRange()
	}
	return f.fitDecimal(&x)
}

// addSmall adds whole numbers that are too short to overflow, as most counts are.
func addSmall(a, b string) (sum string, ok bool) {
	const maxLength = 18
	if len(a) > maxLength || len(b) > maxLength || strings.Contains(a, ".") || strings.Contains(b, ".") {
		return "", false
	}
	x, errX := strconv.ParseInt(a, 10, 64)
	y, errY := strconv.ParseInt(b, 10, 64)
	return strconv.FormatInt(x+y, 10), errX == nil && errY == nil
}

// compareDecimals also orders the infinities and NaN that a database may hold.
func compareDecimals(a, b string) int {
	var x, y apd.Decimal
	_, _, errX := x.SetString(a)
	_, _, errY := y.SetString(b)
	if errX != nil || errY != nil || x.Form != apd.Finite || y.Form != apd.Finite {
		return x.CmpTotal(&y)
	}
	return x.Cmp(&y)
}
