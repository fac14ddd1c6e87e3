package table

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Limits on a table's "where".
const (
	maxWherePaths  = 64
	maxWhereValues = 10_000
)

// A condition is one entry of a table's "where".
type condition struct {
	// name is the path as the definition has it.
	name string
	path path
	// values holds the canonical form of each value that matches.
	values map[string]bool
	// first is the first of them as JSON. Most writes that match spell it just so.
	first string
}

// parseWhere returns the conditions in the order of their paths, or a DefinitionError.
func parseWhere(where map[string]Literal) ([]condition, error) {
	if err := checkRange(`the number of paths in "where"`, int64(len(where)), 0, maxWherePaths); err != nil {
		return nil, err
	}
	var conditions []condition
	for _, name := range slices.Sorted(maps.Keys(where)) {
		c, err := parseCondition(name, string(where[name]))
		if err != nil {
			return nil, err
		}
		conditions = append(conditions, c)
	}
	return conditions, nil
}

func parseCondition(name, literal string) (condition, error) {
	steps, err := checkPath(`"where"`, name)
	if err != nil {
		return condition{}, err
	}
	values := []string{literal}
	if strings.HasPrefix(literal, "[") {
		values = slices.Collect(Items(literal))
	}
	if err := checkRange(fmt.Sprintf(`the number of values for %.80q in "where"`, name), int64(len(values)), 1, maxWhereValues); err != nil {
		return condition{}, err
	}
	c := condition{name: name, path: steps, values: map[string]bool{}, first: values[0]}
	for _, value := range values {
		if value == "" || isNested(value) {
			return condition{}, Unfit(`"where" only tests for equality: give %.80q a string, a number, true, false or null, `+
				`or a list of them, and reach into an object with a path such as "data.kind"`, name)
		}
		c.values[string(appendCanonical(nil, value))] = true
	}
	return c, nil
}

// isNested reports whether a well-formed JSON value is an object or an array.
func isNested(raw string) bool { return raw[0] == '{' || raw[0] == '[' }

// isMissing reports whether what a pathReader found is nothing, or null.
func isMissing(raw string) bool { return raw == "" || raw == "null" }

// appendCanonical appends the same bytes for all spellings of a JSON value that is not nested, and other bytes
// for any other value: 1 equals 1.0, and not "1". Stored ids depend on this encoding, so it never changes.
func appendCanonical(out []byte, raw string) []byte {
	switch {
	case raw[0] == '"':
		out = append(out, '"')
		return append(out, Unquote(raw)...)
	case IsJSONNumber(raw):
		return appendCanonicalNumber(out, raw)
	default:
		return append(out, raw...)
	}
}

// appendCanonicalNumber writes a number as its sign, its digits without zeros at either end, and an exponent.
func appendCanonicalNumber(out []byte, raw string) []byte {
	digits, negative := strings.CutPrefix(raw, "-")
	var exponent int64
	if e := strings.IndexAny(digits, "eE"); e >= 0 {
		var err error
		if exponent, err = strconv.ParseInt(digits[e+1:], 10, 32); err != nil {
			return append(out, raw...) // A number this far out equals only its own spelling.
		}
		digits = digits[:e]
	}
	whole, fraction, _ := strings.Cut(digits, ".")
	fraction = strings.TrimRight(fraction, "0")
	exponent -= int64(len(fraction))
	switch {
	case whole == "0" && fraction == "":
		return append(out, '0')
	case whole == "0":
		whole = ""
		fraction = strings.TrimLeft(fraction, "0")
	case fraction == "":
		trimmed := strings.TrimRight(whole, "0")
		exponent += int64(len(whole) - len(trimmed))
		whole = trimmed
	}
	if negative {
		out = append(out, '-')
	}
	out = append(out, whole...)
	out = append(out, fraction...)
	out = append(out, 'e')
	return strconv.AppendInt(out, exponent, 10)
}
