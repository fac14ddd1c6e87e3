package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/client"
)

func TestAnUpdateThatStoredARowDidNotApplyNothing(t *testing.T) {
	// One table of the stream stored the first write, and a trigger of another skipped it.
	report := client.Report{Table: "calls", Writes: 2, Ignored: 1, Rejected: 1, Rows: client.RowCounts{Inserted: 1}}
	assert.Equal(t, "rejected 1 of 2 writes: see mergeq rejects calls", describeRejects(report))

	// The triggers of both tables skipped it.
	report = client.Report{Table: "calls", Writes: 2, Ignored: 2, Rejected: 1}
	assert.Contains(t, describeRejects(report), "applied nothing")
}
