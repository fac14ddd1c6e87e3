package access

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func withRate(t *testing.T, rate string) Tokens {
	t.Helper()
	tokens, err := Parse(secret + " write rate=" + rate)
	require.NoError(t, err)
	return tokens
}

// drain makes requests until one is refused, and returns how many were not.
func drain(token *Token) (requests int) {
	for requests < 1000 && token.ChargeRequest() == 0 {
		requests++
	}
	return requests
}

func TestABucketHoldsOnePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		token := withRate(t, "30/m").Find(secret)
		assert.Equal(t, 30, drain(token))
		assert.Equal(t, 2*time.Second, token.ChargeRequest(), "a refusal does not lengthen the wait")
		time.Sleep(2 * time.Second)
		assert.Equal(t, 1, drain(token))
		time.Sleep(time.Hour)
		assert.Equal(t, 30, drain(token))
	})
}

func TestOneBatchAtATimeMayRunIntoDebt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		token := withRate(t, "10").Find(secret)
		require.Zero(t, token.ChargeRequest())
		require.Zero(t, token.ChargeRequest())
		assert.Zero(t, token.ChargeBatch(108))
		assert.Equal(t, 10*time.Second, token.ChargeBatch(108))

		time.Sleep(10*time.Second - time.Millisecond)
		assert.Positive(t, token.ChargeRequest())
		time.Sleep(2 * time.Millisecond)
		assert.Zero(t, token.ChargeRequest())
		assert.Zero(t, token.ChargeBatch(1_000_000), "the last free place lets a whole batch in")
	})
}

func TestAReloadKeepsWhatWasUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := withRate(t, "10/h")
		drain(old.Find(secret))
		assert.Zero(t, drain(withRate(t, "10/h").Succeeding(old).Find(secret)))
		assert.Equal(t, 5, drain(withRate(t, "15/h").Succeeding(old).Find(secret)))

		unlimited, err := Parse(secret + " write")
		require.NoError(t, err)
		assert.Equal(t, 1000, drain(unlimited.Succeeding(old).Find(secret)))
		assert.Equal(t, 3, drain(withRate(t, "3/h").Succeeding(unlimited).Find(secret)))
	})
}
