package stack

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyTheAnswerToAnUpdatesCommitIsHeld(t *testing.T) {
	proxy := &Proxy{markers: mysqlDialect.markers}
	updating, other := &link{proxy: proxy}, &link{proxy: proxy}
	holds := func(l *link, steps ...step) bool {
		for _, s := range steps {
			if hit, _ := l.claimBreakpoint(s.direction, []byte(s.text)); hit != nil {
				return true
			}
		}
		return false
	}
	proxy.BreakAt(AfterCommit)
	require.False(t, holds(updating, mysqlInsert, mysqlOK, mysqlCommit), "the answer to the insert")
	require.False(t, holds(other, mysqlOK, mysqlCommit, mysqlOK), "another connection's answers")
	require.True(t, holds(updating, mysqlOK))

	proxy.BreakAt(AfterCommit)
	require.False(t, holds(updating, mysqlOK), "the steps towards an earlier breakpoint")
}

func TestABreakpointThatIsNeverHitFails(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := new(Proxy).BreakAt(BeforeCommit).Wait(ctx)
	require.ErrorContains(t, err, "before COMMIT")
}
