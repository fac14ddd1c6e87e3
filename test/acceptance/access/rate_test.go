package access_test

import (
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The token "slow" may make 4 writes an hour, so each costs 900 seconds.

func TestARateCountsWritesAndRefusedRequests(t *testing.T) {
	admin, table := withTokens(t, listing(shop))
	table.Do(422, post, "/writes", `{"n": "many"}`, bearer("slow")...)
	table.Do(403, get, "/rows", "", bearer("slow")...)
	table.Do(202, post, "/writes", strings.Repeat(oneWrite, 10), basic(secret("slow"), "")...)

	for range 2 {
		// The body is not JSON, which would be a 400 if it were read.
		reply := table.Do(429, post, "/writes"+inURL("slow"), "{", "Origin", shop)
		assert.Equal(t, "rate_limited", reply.Get("code").Str)
		assert.Equal(t, shop, reply.Header.Get(allowOrigin))
		wait, err := strconv.Atoi(reply.Header.Get("Retry-After"))
		require.NoError(t, err)
		assert.InDelta(t, (12-4+1)*900, wait, 400)
		require.NoError(t, admin.Server.API.SetTokens(someTokens(t)))
	}
	table.Do(202, post, "/writes", oneWrite, bearer("write")...)
	assert.Contains(t, admin.Server.Do(200, get, "/metrics", "").Body, `mergeq_write_requests_refused_total{code="rate_limited",table="t"} 2`)
}

func TestBatchesSentTogetherDoNotAllRunIntoDebt(t *testing.T) {
	admin, table := withTokens(t)
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			_, err := table.Server.Try(post, "/v1/tables/t/writes"+inURL("slow"), strings.Repeat(oneWrite, 20_000))
			assert.NoError(t, err)
		})
	}
	senders.Wait()
	assert.EqualValues(t, 20_000, admin.Update().Get("writes").Int())
}
