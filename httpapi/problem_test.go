package httpapi

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/client"
	"mergeq/queue"
	"mergeq/service"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
)

// Clients and proxies act on these refusals without a person, so their whole text and headers are pinned.
func TestRefusalsThatProgramsActOn(t *testing.T) {
	gap := &checkpoint.Gap{Cause: client.CauseExpired, Low: 3, High: 5}
	cases := map[string]struct {
		err                   error
		status                int
		retryAfter, challenge string
		body                  string
	}{
		"no token": {
			err: fault.New(fault.Unauthorized, "who?"), status: 401, challenge: "Bearer",
			body: `{"code":"unauthorized","detail":"who?","status":401,"title":"Unauthorized","type":"about:blank"}`,
		},
		"a slow body": {
			err: fault.New(fault.TooSlow, "slow"), status: 408,
			body: `{"code":"too_slow","detail":"slow","status":408,"title":"Request Timeout","type":"about:blank"}`,
		},
		"a large body, which says nothing of the queue": {
			err: withQueuedFact(fault.New(fault.TooLarge, "large")), status: 413,
			body: `{"code":"too_large","detail":"large","status":413,"title":"Request Entity Too Large","type":"about:blank"}`,
		},
		"a busy queue": {
			err: queue.ErrBusy, status: 429, retryAfter: "1",
			body: fmt.Sprintf(`{"code":"busy","detail":%q,"status":429,"title":"Too Many Requests","type":"about:blank"}`,
				queue.ErrBusy),
		},
		"a write that failed before the queue": {
			err: withQueuedFact(errors.New("down")), status: 503, retryAfter: "1",
			body: `{"code":"unavailable","detail":"down","queued":"no",` +
				`"status":503,"title":"Service Unavailable","type":"about:blank"}`,
		},
		"a write that may have been kept": {
			err: withQueuedFact(&fault.Error{
				Code: fault.Unavailable, Err: errors.New("lost"), Facts: client.Problem{Queued: client.ProblemQueuedUnknown},
			}),
			status: 503, retryAfter: "1",
			body: `{"code":"unavailable","detail":"lost","queued":"unknown",` +
				`"status":503,"title":"Service Unavailable","type":"about:blank"}`,
		},
		"a gap, whose zeros are shown": {
			err: gap.Fault(), status: 409,
			body: fmt.Sprintf(`{"code":"gap","detail":%q,"gap":{"cause":"expired","partition":0,"offset":0,"low":3,"high":5},`+
				`"status":409,"title":"Conflict","type":"about:blank"}`, gap),
		},
	}
	for name, want := range cases {
		t.Run(name, func(t *testing.T) {
			w := &deadlineRecorder{ResponseRecorder: httptest.NewRecorder()}
			r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil)
			New(Config{Service: new(service.Service)}).newCall(w, r).fail(want.err)

			assert.Equal(t, want.status, w.Code)
			assert.Equal(t, "application/problem+json", w.Header().Get("Content-Type"))
			assert.Equal(t, want.retryAfter, w.Header().Get("Retry-After"))
			assert.Equal(t, want.challenge, w.Header().Get("WWW-Authenticate"))
			assert.Equal(t, want.body+"\n", w.Body.String())
		})
	}
}
