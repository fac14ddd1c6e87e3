package admin_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/admin"
	"mergeq/service/fault"
	"mergeq/service/servicetest"
	"mergeq/table"
)

// maximum is the counter with another rule, under which its writes mean something else.
var maximum = strings.Replace(servicetest.Counter, `"sum"`, `"max"`, 1)

func TestDeclaringTheSameAgainChangesNothing(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.queue(1)
		before := f.Catalog.Cached("t")
		assert.Equal(t, before.Generation, f.Declare("t", servicetest.Counter).Generation)
		assert.Zero(t, f.sum(), "the backlog is left for an update")
	})
}

func TestAChangeOfRuleAppliesTheBacklogFirst(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.queue(3)
		f.Declare("t", maximum)
		assert.EqualValues(t, 3, f.sum())
	})
}

func TestAChangeOfRuleBehindAPauseNeedsForce(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.queue(3)
		f.Pause("t")
		before := f.Catalog.Cached("t")
		_, err := f.TryDeclare("t", maximum, admin.DeclareOptions{})
		servicetest.RequireFault(t, err, fault.NeedsForce)
		assert.Equal(t, before.Revision, f.Catalog.Cached("t").Revision)

		_, err = f.TryDeclare("t", maximum, admin.DeclareOptions{Force: true})
		require.NoError(t, err)
		f.Resume("t")
		f.Update("t")
		assert.EqualValues(t, 1, f.sum(), "force reads the backlog under the new rule")
	})
}

func TestARepairThatWouldLoseQueuedWritesIsRefused(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.queue(1)
		f.in.Exec("ALTER TABLE t RENAME COLUMN n TO m")
		renamed := strings.Replace(servicetest.Counter, `"n"`, `"m"`, 1)

		_, err := f.TryDeclare("t", renamed, admin.DeclareOptions{})
		servicetest.RequireFault(t, err, fault.NeedsForce)
		assert.ErrorContains(t, err, `no longer has their column "n"`)

		_, err = f.TryDeclare("t", renamed, admin.DeclareOptions{Routine: true})
		assert.ErrorIs(t, err, table.ErrSchemaChanged, "a start cannot be given force")
	})
}

func TestALimitedTokenOpensNoMoreOfTheDatabase(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		limited := admin.DeclareOptions{Limited: true}
		f.in.Exec("ALTER TABLE t ADD COLUMN secret TEXT")

		_, err := f.TryDeclare("t", servicetest.Counter+`, "all_columns": true`, limited)
		servicetest.RequireFault(t, err, fault.Forbidden)
		assert.NotContains(t, err.Error(), "secret")
		_, err = f.TryDeclare("alias", servicetest.Counter+`, "target": "t"`, limited)
		servicetest.RequireFault(t, err, fault.Forbidden)

		_, err = f.TryDeclare("t", servicetest.Counter+`, "max_depth": 5`, limited)
		assert.NoError(t, err)
		_, err = f.TryDeclare("own", servicetest.Counter, limited)
		assert.NoError(t, err)
	})
}
