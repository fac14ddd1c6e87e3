package groupcommit

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAGroupWaitsOnlyForCallersThatItExpects(t *testing.T) {
	for _, c := range []struct {
		callers, appends, bytes int
		wait                    time.Duration
	}{
		{0, 1, 100, 0},
		{1, 1, 100, 0},
		{100, 99, 100, maxWait},
		{100, 120, 100, 0},
		{100, 1, enoughBytes, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			var concurrency Concurrency
			concurrency.Observe(c.callers)
			group, start := concurrency.NewGroup(), time.Now()
			for range c.appends {
				group.Add(c.bytes)
			}
			group.Wait()
			assert.Equal(t, c.wait, time.Since(start), "%+v", c)
		})
	}
}
