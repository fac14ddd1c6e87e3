package sqlite

import (
	"context"

	"mergeq/database/backend"

	"mergeq/table"
)

// anyTrigger takes far less time than hasTriggers, and most databases have none.
const anyTrigger = "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE type = 'trigger')"

// hasTriggers looks at the table, and at the tables that its cascades reach.
const hasTriggers = `WITH RECURSIVE ` + links + `, reached (name) AS (
		SELECT ?1 UNION SELECT child FROM links, reached WHERE parent = name AND cascades
	) SELECT EXISTS (SELECT 1 FROM sqlite_schema t, reached WHERE t.type = 'trigger' AND t.tbl_name = reached.name COLLATE NOCASE)`

// Triggers answers BetweenRows, since a statement works out all its new values first, and
// then runs the triggers after each row.
func (s *session) Triggers(ctx context.Context, shape *table.Shape) (backend.TriggerTiming, error) {
	ctx = context.WithoutCancel(ctx) // The driver spends a goroutine on each call that can be cancelled.
	var yes bool
	if err := s.QueryRowContext(ctx, anyTrigger).Scan(&yes); err != nil || !yes {
		return backend.NoTriggers, err
	}
	name, err := s.bareName(shape.QuotedName)
	if err != nil {
		return backend.NoTriggers, err
	}
	if err := s.QueryRowContext(ctx, hasTriggers, name).Scan(&yes); err != nil || !yes {
		return backend.NoTriggers, err
	}
	return backend.BetweenRows, nil
}
