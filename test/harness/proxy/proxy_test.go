package proxy

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyAConnectionThatTakesEveryStepIsHeld(t *testing.T) {
	insert, commit, ok := Request("INSERT"), Request("COMMIT"), Answer("OK")
	proxy := new(Proxy)
	updating, other := &link{proxy: proxy}, &link{proxy: proxy}
	holds := func(l *link, steps ...Step) bool {
		for _, s := range steps {
			if hit, _ := l.claimBreakpoint(s.direction, []byte(s.text)); hit != nil {
				return true
			}
		}
		return false
	}
	proxy.BreakAt("after COMMIT", insert, commit, ok)
	require.False(t, holds(updating, insert, ok, commit), "the answer to the insert")
	require.False(t, holds(other, ok, commit, ok), "another connection's answers")
	require.True(t, holds(updating, ok))

	proxy.BreakAt("after COMMIT", insert, commit, ok)
	require.False(t, holds(updating, ok), "the steps towards an earlier breakpoint")
}

func TestABreakpointThatIsNeverHitFails(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := new(Proxy).BreakAt("before COMMIT", Request("COMMIT")).Wait(ctx)
	require.ErrorContains(t, err, "before COMMIT")
}
