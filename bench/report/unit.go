package report

import (
	"math"
	"strconv"
)

// A Unit says what a value counts.
type Unit string

// The units of measured values.
const (
	WritesPerSecond Unit = "writes/s"
	Seconds         Unit = "s"
	Bytes           Unit = "B"
	BytesEach       Unit = "B each"

	times Unit = "x"
)

// Format gives the value to three digits, at a scale that suits it.
func (u Unit) Format(value float64) string {
	switch {
	case u == WritesPerSecond && value >= 1e6:
		return digits(value/1e6) + "M/s"
	case u == WritesPerSecond:
		return digits(value/1e3) + "k/s"
	case u == Seconds && value < 1:
		return digits(value*1e3) + " ms"
	case u == Seconds:
		return digits(value) + " s"
	case u == Bytes:
		return digits(value/(1<<20)) + " MiB"
	case u == BytesEach:
		return digits(value) + " " + string(u)
	default:
		return digits(value) + string(u)
	}
}

func digits(value float64) string {
	if value <= 0 {
		return "0"
	}
	scale := math.Pow10(max(0, 2-int(math.Floor(math.Log10(value)))))
	return strconv.FormatFloat(math.Round(value*scale)/scale, 'f', -1, 64)
}
