package sqlite_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database/backend"
)

func TestTriggersAreFoundThroughEveryKindOfCascade(t *testing.T) {
	for action, want := range map[string]backend.TriggerTiming{
		"":                   backend.NoTriggers,
		"ON UPDATE RESTRICT": backend.NoTriggers,
		"ON DELETE SET NULL": backend.BetweenRows,
		"ON UPDATE CASCADE":  backend.BetweenRows,
		"ON UPDATE SET NULL": backend.BetweenRows,
	} {
		t.Run(action, func(t *testing.T) {
			session, bound := begin(t, `CREATE TABLE t (k integer PRIMARY KEY, code text UNIQUE, n integer);
				CREATE TABLE child (code text REFERENCES t (code) `+action+`);
				CREATE TRIGGER counted AFTER UPDATE ON child BEGIN UPDATE t SET n = n + 1; END`)
			timing, err := session.Triggers(t.Context(), bound.Shape)
			require.NoError(t, err)
			require.Equal(t, want, timing)
		})
	}
}
