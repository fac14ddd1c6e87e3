package table

import (
	"fmt"
	"maps"
	"slices"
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
