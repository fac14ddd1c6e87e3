package inspect

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAReadLeavesHotRowsBeyondItsBoundToTheNext(t *testing.T) {
	held := &heldTable{hot: make([]hotRow, maxHotRows+3)}
	followed := &tail{held: &heldBacklog{tables: map[string]*heldTable{"t": held}}}
	assert.Len(t, slices.Collect(followed.takeHotRows("t")), maxHotRows)
	assert.Len(t, slices.Collect(followed.takeHotRows("t")), 3)
}
