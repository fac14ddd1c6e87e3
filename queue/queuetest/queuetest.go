// Package queuetest checks an implementation of queue.Queue against the contract.
//
// Each back end calls Run from its own tests. The checks are listed here, and written in a file
// for each method. topic.go has the helpers that they share.
package queuetest

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/queue"
)

var checks = []struct {
	name string
	run  func(*testing.T, queue.Queue)
}{
	{"Ensure/creates an empty topic", ensureCreates},
	{"Ensure/keeps what exists", ensureKeeps},
	{"Ensure/adds partitions", ensureAddsPartitions},
	{"Ensure/may race", ensureRaces},
	{"Describe/answers for each topic in order", describeInOrder},
	{"A missing topic is an error everywhere", missingTopic},
	{"A missing partition is an error everywhere", missingPartition},
	{"Append/stores every field", appendStoresFields},
	{"Append/counts offsets by partition", appendCountsOffsets},
	{"Append/takes the largest value", appendLargest},
	{"Append/lets go of the records", appendLetsGo},
	{"Append/is truthful when cancelled", appendCancelled},
	{"Append/keeps each caller's order", appendConcurrently},
	{"Read/visits exactly the span", readSpans},
	{"Read/visits several spans, each in order", readSeveralSpans},
	{"Read/fails if one of several spans is trimmed", readOneSpanTrimmed},
	{"Read/can be stopped and started again", readRestarted},
	{"Read/takes large records among small ones", readLargeAmongSmall},
	{"Read/hands over the records", readHandsOver},
	{"Read/returns the visitor's error", readVisitorError},
	{"Read/lets the visitor use the queue", readReentrant},
	{"Read/is whole or fails when cancelled", readCancelled},
	{"Read/is whole or fails when trimmed", readTrimmed},
	{"Read/may race", readConcurrently},
	{"OffsetAt/finds the first record at or after a time", offsetAtFinds},
	{"OffsetAt/stays within the log", offsetAtBounds},
	{"Trim/is exact", trimExact},
	{"Trim/never goes back", trimNeverGoesBack},
	{"Trim/keeps offsets when nothing is left", trimEverything},
	{"Delete/removes one topic", deleteRemoves},
	{"Delete/accepts a missing topic", deleteMissing},
	{"Delete/lets Ensure make a new log", deleteThenEnsure},
	{"Mirror/changes nothing", mirrorChangesNothing},
	{"Ping/succeeds", pingSucceeds},
}

// Run checks the queues that open returns. It calls open once for each check, and
// closes the queue afterwards. Queues may share a back end: topic names are unique.
func Run(t *testing.T, open func(t *testing.T) queue.Queue) {
	t.Helper()
	for _, check := range checks {
		t.Run(check.name, func(t *testing.T) {
			q := open(t)
			defer func() { assert.NoError(t, q.Close()) }()
			check.run(t, q)
		})
	}
}
