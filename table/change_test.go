package table_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/table"
)

func TestWhatChangesTheMeaningOfAWrite(t *testing.T) {
	with := func(fields string) string { return "{" + fields + ", " + byWho[1:] }
	base := route(t, `{}`, byWho)
	same := route(t, `{"envelope": "b", "max_depth": 5}`, with(`"start": "earliest"`))
	require.Equal(t, base.Revision(), same.Revision())
	require.True(t, base.ReadsAlike(same))

	moreColumns := strings.Replace(byWho, "}]", `}, {"name": "extra", "type": "int"}]`, 1)
	for _, other := range []*table.Router{
		route(t, `{"id": "id"}`, byWho), route(t, `{}`, with(`"where": {"a": 1}`)), route(t, `{}`, moreColumns),
	} {
		require.NotEqual(t, base.Revision(), other.Revision())
		require.False(t, base.ReadsAlike(other))
	}

	// No write that a plain table accepted can name a new column, but each would get a new constant.
	require.True(t, bind(t, byWho).ReadsAlike(bind(t, moreColumns)))
	require.False(t, bind(t, byWho).ReadsAlike(bind(t, strings.Replace(moreColumns, `"extra"`, `"extra", "value": 1`, 1))))

	old := bind(t, with(`"id": "id", "where": {"a": 1}, "unknown_fields": "ignore"`))
	earlier, err := bind(t, byWho).Earlier(old.Definition, old.Shape)
	require.NoError(t, err)
	require.Equal(t, old.Revision(), earlier.Revision())
}
