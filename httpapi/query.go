package httpapi

import (
	"cmp"
	"encoding/csv"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/inspect"
)

// A query is a request's parameters.
//
// Its getters return no error. They note the first bad value in err, so that a handler can read all
// of its parameters and check once. It must check before it acts: call.readSettings and the call's
// look-ups of its stream do that for it.
type query struct {
	values url.Values
	err    error
}

// parse refuses a parameter that is not allowed, or that is given twice and is no list.
func (q *query) parse(raw string, allowed []string) error {
	if raw == "" {
		return nil
	}
	values, err := url.ParseQuery(raw)
	if err != nil {
		return fault.New(fault.Malformed, "the query string: %w", err)
	}
	for name, given := range values {
		if !slices.Contains(allowed, name) {
			return fault.New(fault.InvalidParameter, "this route has no parameter %.80q: it takes %q", withoutToken(name), allowed)
		}
		isList := name == "key" || name == "partition" || name == "kind"
		if len(given) > 1 && !isList {
			return fault.New(fault.InvalidParameter, "%s is given twice", name)
		}
	}
	q.values = values
	return nil
}

// refuse notes a bad parameter, unless there was one before.
func (q *query) refuse(format string, args ...any) {
	if q.err == nil {
		q.err = fault.New(fault.InvalidParameter, format, args...)
	}
}

// text returns a parameter, or "" if it is absent.
func (q *query) text(name string) string { return q.values.Get(name) }

// flag returns a boolean parameter, which is true if it is given with no value.
func (q *query) flag(name string) bool {
	if !q.values.Has(name) {
		return false
	}
	value, err := strconv.ParseBool(cmp.Or(q.text(name), "true"))
	if err != nil {
		q.refuse("%s must be true or false", name)
	}
	return value
}

// number returns a whole number from low to high, or the fallback if the parameter is absent or empty.
func (q *query) number(name string, fallback, low, high int64) int64 {
	text := q.text(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < low || n > high {
		q.refuse("%s must be a whole number from %d to %d", name, low, high)
	}
	return n
}

// position returns a position in the log, or the fallback if the parameter is absent or empty.
func (q *query) position(name string, fallback checkpoint.Position) checkpoint.Position {
	text := q.text(name)
	if text == "" {
		return fallback
	}
	position, err := checkpoint.ParsePosition(text, time.Now())
	if err != nil {
		q.refuse("%s: %w", name, err)
	}
	return position
}

// partitions returns the partitions that are asked for, or nil for all.
func (q *query) partitions() []int {
	var partitions []int
	for _, text := range q.values["partition"] {
		partition, err := strconv.Atoi(text)
		if err != nil {
			q.refuse("partition must be a whole number")
		}
		partitions = append(partitions, partition)
	}
	return partitions
}

// key returns values for the columns of a key, in its order, or nil if none is given.
func (q *query) key() []string { return q.values["key"] }

// columns returns the names that are asked for, or nil for all. They are a line of CSV, so that a name can hold a comma.
func (q *query) columns() []string {
	text := q.text("columns")
	if text == "" {
		return nil
	}
	lines, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil || len(lines) != 1 {
		q.refuse("columns must be names between commas, with double quotes around a name that has a comma or a quote")
		return nil
	}
	return lines[0]
}

// recordRange returns the records that are asked for. By default, those are all that are not applied yet.
func (q *query) recordRange() inspect.Range {
	return inspect.Range{
		From:       q.position("from", checkpoint.Stored),
		To:         q.position("to", checkpoint.Latest),
		Partitions: q.partitions(),
	}
}
