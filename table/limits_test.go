package table

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	unsigned8  = Field{Type: Int, SQL: "tinyint unsigned", Bits: 8, Unsigned: true}
	unsigned64 = Field{Type: Int, SQL: "bigint unsigned", Unsigned: true}
	bounded    = Field{Type: Decimal, MaxWhole: 20, MaxFraction: 3}
)

func TestFieldsRefuseWhatTheyCannotHold(t *testing.T) {
	seconds32 := Field{Type: Timestamp, Tick: 1e6, Earliest: 1e6, Latest: time.Unix(math.MaxInt32, 0).UnixMicro()}
	cents := Field{Type: Float, Precision: 4, Scale: 2, Unsigned: true}
	latin := Field{Type: Text, MaxRune: 0x7f, ExtraRunes: "é€"}
	doubles := Field{Type: JSON, FloatNumbers: true}
	roughDoubles := Field{Type: JSON, FloatNumbers: true, Significant: 15}
	for _, c := range []struct {
		field              Field
		raw, want, refusal string
	}{
		{field: unsigned8, raw: "255", want: "255"},
		{field: unsigned8, raw: "256", refusal: "out of range"},
		{field: unsigned8, raw: "-1", refusal: "out of range"},
		{field: unsigned64, raw: "18446744073709551615", want: "18446744073709551615"},
		{field: unsigned64, raw: "1e19", want: "10000000000000000000"},
		{field: unsigned64, raw: "18446744073709551616", refusal: "out of range"},
		{field: unsigned64, raw: "1.5", refusal: "whole"},
		{field: Field{Type: Int}, raw: "9223372036854775808", refusal: "out of range"},
		{field: Field{Type: Decimal, Precision: 4, Scale: 2, Unsigned: true}, raw: "-0.01", refusal: "out of range"},
		{field: bounded, raw: "-1.250000", want: "-1.25"},
		{field: bounded, raw: "0.0001", refusal: "3 after it"},
		{field: bounded, raw: "1e20", refusal: "20 digits before"},
		{field: cents, raw: "1.005", want: "1.01"},
		{field: cents, raw: "99.999", refusal: "out of range"},
		{field: cents, raw: "-1", refusal: "out of range"},
		{field: seconds32, raw: `"2038-01-19T03:14:07.4Z"`, want: "2038-01-19T03:14:07Z"},
		{field: seconds32, raw: `"2038-01-19T03:14:07.5Z"`, refusal: "1970-01-01T00:00:01Z to 2038-01-19T03:14:07Z"},
		{field: seconds32, raw: `"1970-01-01T00:00:00Z"`, refusal: "outside the range"},
		{field: Field{Type: Text, MaxBytes: 4}, raw: `"éé"`, want: "éé"},
		{field: Field{Type: Text, MaxBytes: 4}, raw: `"ééa"`, refusal: "4 bytes"},
		{field: latin, raw: `"café €"`, want: "café €"},
		{field: latin, raw: `"ß"`, refusal: "U+00DF"},
		{field: Field{Type: JSON, MaxRune: 0xffff}, raw: `["\ud83d\ude00"]`, refusal: "U+1F600"},
		{field: Field{Type: JSON, Length: 4}, raw: `[1,2]`, refusal: "4 characters"},
		{field: Field{Type: Bytes, MaxBytes: 2}, raw: `"AAAA"`, refusal: "2 bytes"},
		{field: Field{Type: Bytes, MaxBytes: 4, FixedSize: true}, raw: `"AAAA"`, refusal: "exactly 4"},
		{field: Field{Type: JSON, Nesting: 2}, raw: `[[1],{"a":"[["}]`, want: `[[1],{"a":"[["}]`},
		{field: Field{Type: JSON, Nesting: 2}, raw: `[[[]]]`, refusal: "2 deep"},
		{field: doubles, raw: `[18446744073709551615,0.30000000000000004]`, want: `[18446744073709551615,0.30000000000000004]`},
		{field: roughDoubles, raw: `[9007199254740993,-0.000123456789012345]`, want: `[9007199254740993,-0.000123456789012345]`},
		{field: roughDoubles, raw: `[0.30000000000000004]`, refusal: "could round"},
		{field: roughDoubles, raw: `[1e-23]`, refusal: "could round"},
		{field: doubles, raw: `{"a":18446744073709551617}`, refusal: "could round"},
		{field: doubles, raw: `[0.10000000000000000001]`, refusal: "could round"},
		{field: doubles, raw: "1" + strings.Repeat("0", 400), refusal: "could round"},
	} {
		value, err := c.field.decodeValue(c.raw)
		if c.refusal != "" {
			require.ErrorContains(t, err, c.refusal, c.raw)
			continue
		}
		require.NoError(t, err, c.raw)
		require.Equal(t, c.want, c.field.Format(value))
	}
}

func TestSumsStayInRange(t *testing.T) {
	for _, c := range []struct {
		field                Field
		stored, written, sum string
	}{
		{unsigned8, "255", "-255", "0"},
		{unsigned8, "1", "-2", ""},
		{unsigned8, "255", "1", ""},
		{unsigned64, "9223372036854775807", "1", "9223372036854775808"},
		{unsigned64, "9223372036854775808", "-1", "9223372036854775807"},
		{unsigned64, "1", "18446744073709551614", "18446744073709551615"},
		{unsigned64, "18446744073709551615", "1", ""},
		{Field{Type: Decimal, Unsigned: true}, "1", "-2", ""},
		{bounded, "0.25", "0.75", "1"},
		{bounded, "99999999999999999999", "1", ""},
	} {
		column := Column{Field: c.field, Rule: Rule{Adds: true}}
		written, err := column.decode(c.written)
		require.NoError(t, err)
		sum, err := column.Add(column.Stored(c.stored), written)
		if c.sum == "" {
			require.Error(t, err, "%s + %s", c.stored, c.written)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, column.Stored(c.sum), sum)
	}
}

func TestLargeUnsignedIntsAreOrdered(t *testing.T) {
	require.Positive(t, unsigned64.Compare(U(math.MaxInt64+1), U(math.MaxInt64)))
	require.Negative(t, unsigned64.Compare(U(math.MaxInt64+1), U(math.MaxUint64)))
}

func TestLargeUnsignedIntsHaveTheirOwnPartitionKeys(t *testing.T) {
	r := Router{partitionColumn: (&Column{Field: unsigned64}).forPartitioning()}
	for _, n := range []uint64{1, math.MaxInt64 + 1, math.MaxUint64} {
		require.Equal(t, unsigned64.appendKey(nil, U(n)), r.appendPartitionKey(nil, unsigned64.Format(U(n))))
	}
}
