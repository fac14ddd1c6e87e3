package httpapi

import (
	"fmt"
	"math"
	"time"

	"mergeq/httpapi/access"
	"mergeq/service/fault"
)

// A rateError says that a token is past its rate.
type rateError struct {
	rate access.Rate
	// retryAfter is in seconds, rounded up.
	retryAfter int64
}

func (e *rateError) Error() string {
	return fmt.Sprintf("this token is limited to %s writes: try again in %d s", e.rate, e.retryAfter)
}

// rateFault returns the refusal of a token that must wait, or nil if the wait is 0.
func rateFault(token *access.Token, wait time.Duration) error {
	if wait == 0 {
		return nil
	}
	return &fault.Error{Code: fault.RateLimited, Err: &rateError{rate: token.Rate(), retryAfter: int64(math.Ceil(wait.Seconds()))}}
}

// batchCharger returns what the intake calls to count a request's writes against a token's rate, or nil if that has none.
func batchCharger(token *access.Token) func(writes int) error {
	if !token.HasRate() {
		return nil
	}
	return func(writes int) error { return rateFault(token, token.ChargeBatch(writes)) }
}
