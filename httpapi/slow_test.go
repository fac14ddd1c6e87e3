package httpapi

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/mempool"
)

// A slowLink delivers endless bytes at 10 kB/s.
type slowLink struct{}

func (slowLink) Read(p []byte) (int, error) {
	n := min(len(p), 1000)
	time.Sleep(time.Duration(n) * time.Second / 10_000)
	return n, nil
}

func TestASlowLinkKeepsOnlyASmallBufferWhileMemoryIsWanted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := &budget{limit: bodyMemory}
		shared.waiters.Add(1)
		upload := func(size int64) error {
			request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", io.LimitReader(slowLink{}, size))
			c := &call{w: httptest.NewRecorder(), r: request, claim: claim{budget: shared}}
			_, err := c.receive(mib)
			return err
		}
		assert.NoError(t, upload(60_000))
		assert.ErrorIs(t, upload(600_000), errStalled)
	})
}

// A deadlineRecorder remembers the last write deadline.
type deadlineRecorder struct {
	*httptest.ResponseRecorder
	deadline time.Time
}

func (r *deadlineRecorder) SetWriteDeadline(deadline time.Time) error {
	r.deadline = deadline
	return nil
}

func TestAnIdleHTTP2StreamHasNoDeadline(t *testing.T) {
	w := &deadlineRecorder{ResponseRecorder: httptest.NewRecorder()}
	c := &call{api: &API{answers: mempool.New(160 << 20)}, w: w, r: &http.Request{ProtoMajor: 2}}
	require.NoError(t, c.sendPart([]byte("a record\n")))
	assert.NotZero(t, w.deadline)
	require.NoError(t, c.flush())
	assert.Zero(t, w.deadline)
}
