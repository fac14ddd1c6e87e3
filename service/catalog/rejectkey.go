package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"mergeq/database"
	"mergeq/service/fault"
	"mergeq/table"
)

// KeyMatcher returns a function that reports whether a reject has a write to the row with some key.
// On a shared stream, that row may be in any table whose key the parts can be.
func (s *Stream) KeyMatcher(parts []string) (func(*database.Reject) bool, error) {
	type row struct {
		table *table.Table
		key   string
	}
	var rows []row
	var refusal error
	for _, t := range s.Router.Tables {
		_, key, err := t.ParseKey(parts)
		switch {
		case err == nil:
			rows = append(rows, row{t, key})
		case s.Shared == nil:
			refusal = err
		case refusal == nil:
			refusal = fmt.Errorf("it must be the whole key of one of the stream's tables, and for %s, %w", t.Name, err)
		}
	}
	if len(rows) == 0 {
		return nil, fault.New(fault.InvalidParameter, "key: %w", cmp.Or(refusal, errors.New("the stream has no table")))
	}
	return func(reject *database.Reject) bool {
		return slices.ContainsFunc(rows, func(r row) bool { return r.table.HasKeyAt(reject.Write, r.key, reject.QueuedAt) })
	}, nil
}
