package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatEachAnswerDoesToABatch(t *testing.T) {
	all := []int{1, 2, 3, 4}
	twice := [][]int{all, all}
	notSent, unknown := []string{"[1 2 3 4] not queued"}, []string{"[1 2 3 4] unknown"}
	untrusted := failing(&tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}})
	for name, c := range map[string]struct {
		replies  []reply
		sent     [][]int
		keys     string
		failures []string
	}{
		"408":                   {[]reply{status(408, ""), accepted}, twice, "aa", nil},
		"429":                   {[]reply{status(429, ""), forbidden}, twice, "aa", notSent},
		"unreachable":           {[]reply{unreachable, forbidden}, twice, "aa", notSent},
		"503, not queued":       {[]reply{notQueued, forbidden}, twice, "aa", notSent},
		"503, maybe queued":     {[]reply{maybeQueued, forbidden}, twice, "aa", unknown},
		"a proxy's 502":         {[]reply{status(502, "<html>"), forbidden}, twice, "aa", unknown},
		"lost":                  {[]reply{lost, accepted}, twice, "aa", nil},
		"doubt stays":           {[]reply{lost, notQueued, forbidden}, [][]int{all, all, all}, "aaa", unknown},
		"frozen":                {[]reply{frozen, forbidden}, twice, "aa", unknown},
		"a portal's page":       {[]reply{status(200, "<html>"), accepted}, twice, "aa", nil},
		"an empty success":      {[]reply{status(204, ""), accepted}, twice, "aa", nil},
		"other JSON":            {[]reply{status(200, `{"offsets": []}`), status(200, `{"accepted": 4}`), accepted}, [][]int{all, all, all}, "aaa", nil},
		"a redirect":            {[]reply{status(302, "", "Location", "/login"), accepted}, [][]int{all}, "a", notSent},
		"untrusted":             {[]reply{untrusted, accepted}, [][]int{all}, "a", notSent},
		"bad writes":            {[]reply{invalid(0, 2), accepted}, [][]int{all, {2, 4}}, "aa", []string{"[1] not queued", "[3] not queued"}},
		"bad writes twice":      {[]reply{invalid(0), invalid(0), accepted}, [][]int{all, {2, 3, 4}, {3, 4}}, "aaa", []string{"[1] not queued", "[2] not queued"}},
		"only bad writes":       {[]reply{invalid(0, 1, 2, 3)}, [][]int{all}, "a", []string{"[1] not queued", "[2] not queued", "[3] not queued", "[4] not queued"}},
		"bad write in doubt":    {[]reply{lost, invalid(1), forbidden}, [][]int{all, all, {1, 3, 4}}, "aaa", []string{"[2] not queued", "[1 3 4] unknown"}},
		"only an index":         {[]reply{status(422, `{"detail": "no", "index": 1}`), accepted}, [][]int{all, {1, 3, 4}}, "aa", []string{"[2] not queued"}},
		"an envelope":           {[]reply{status(422, `{"detail": "no", "index": 3, "envelope": 0}`), accepted}, [][]int{all, {2, 3, 4}}, "aa", []string{"[1] not queued"}},
		"a malformed write":     {[]reply{status(400, `{"detail": "no", "invalid": [{"index": 3}]}`), accepted}, [][]int{all, {1, 2, 3}}, "aa", []string{"[4] not queued"}},
		"no write of the batch": {[]reply{invalid(-1, 4)}, [][]int{all}, "a", notSent},
		"413":                   {[]reply{tooLarge, accepted}, [][]int{all, {1, 2}, {3, 4}}, "abc", nil},
		"413 after no answer":   {[]reply{lost, tooLarge, accepted}, [][]int{all, all, {1, 2}, {3, 4}}, "aabc", nil},
		"413 after it fitted":   {[]reply{maybeQueued, tooLarge}, twice, "aa", unknown},
		"413 for one write":     {[]reply{tooLarge, tooLarge, tooLarge, accepted}, [][]int{all, {1, 2}, {1}, {2}, {3}, {4}}, "abcdef", []string{"[1] not queued"}},
	} {
		t.Run(name, func(t *testing.T) {
			faking(t, c.replies, func(t *testing.T, f *fake) {
				f.sendAll(WriterOptions{}, all...)
				assert.Equal(t, c.sent, f.sent())
				assert.Equal(t, c.keys, f.keys())
				assert.Equal(t, c.failures, f.failures())
			})
		})
	}
}

func TestABadWriteHasItsOwnReason(t *testing.T) {
	faking(t, []reply{invalid(0, 1)}, func(t *testing.T, f *fake) {
		f.sendAll(WriterOptions{}, 1, 2)
		assert.Equal(t, "/v1/tables/t/writes?errors=all", f.tries[0].URL.RequestURI())
		assert.EqualError(t, f.reported[1], "1 write not queued: secret 1")
		assert.Equal(t, `{"n":2}`, string(f.reported[1].Writes[0]))
		assert.Equal(t, &Problem{Status: 422, Code: ErrorCodeInvalidWrite, Column: "n", Reason: "secret 1", Detail: "secret 1"}, f.reported[1].Err)
	})
}

func TestALowerLimitIsRemembered(t *testing.T) {
	faking(t, []reply{after(time.Second, tooLarge), accepted}, func(t *testing.T, f *fake) {
		w := f.writer(WriterOptions{BatchBytes: 4 * lineSize})
		f.write(w, 1, 2, 3, 4, 5, 6, 7, 8)
		require.NoError(t, w.Flush(t.Context()))
		f.write(w, 1, 2, 3)
		require.NoError(t, w.Close(t.Context()))
		assert.Equal(t, [][]int{{1, 2, 3, 4}, {1, 2}, {3, 4}, {5, 6}, {7, 8}, {1, 2}, {3}}, f.sent())
	})
}

func TestRetriesBackOffAndEnd(t *testing.T) {
	log := captureLog(t)
	faking(t, []reply{unreachable}, func(t *testing.T, f *fake) {
		f.sendAll(WriterOptions{RetryFor: -1}, 1)
		longest := 100 * time.Millisecond
		pauses := map[time.Duration]bool{}
		for i := 1; i < len(f.tries); i++ {
			pause := f.tries[i].at - f.tries[i-1].at
			require.True(t, longest/2 <= pause && pause <= longest, "pause %d is %s", i, pause)
			longest = min(2*longest, 5*time.Second)
			pauses[pause] = true
		}
		assert.Greater(t, len(pauses), 1000, "pauses are random")
		assert.InDelta(t, 12*time.Hour-2500*time.Millisecond, time.Since(f.began), float64(2500*time.Millisecond))
		assert.Equal(t, []string{"[1] not queued"}, f.failures())
	})
	assert.Equal(t, 1, strings.Count(log.String(), "retrying"))
}

func TestRetryAfterIsKeptUpToAMinute(t *testing.T) {
	for header, pause := range map[string]time.Duration{
		"7":                             7 * time.Second,
		"Sat, 01 Jan 2000 00:00:09 GMT": 9 * time.Second, // A bubble's clock starts with that day.
		"86400":                         time.Minute,
		"99999999999999999999999":       time.Minute,
	} {
		faking(t, []reply{status(429, "", "Retry-After", header), accepted}, func(t *testing.T, f *fake) {
			f.sendAll(WriterOptions{}, 1)
			assert.Equal(t, pause, f.tries[1].at, header)
		})
	}
}

func TestAFrozenServerIsTriedAgainAfterTwoMinutes(t *testing.T) {
	faking(t, []reply{frozen, accepted}, func(t *testing.T, f *fake) {
		f.sendAll(WriterOptions{}, 1)
		assert.Equal(t, 2*time.Minute, f.tries[1].at.Truncate(time.Second))
	})
}

func TestAResumedDeliveryKeepsItsKeyAndIsNeverSplit(t *testing.T) {
	faking(t, []reply{tooLarge}, func(t *testing.T, f *fake) {
		d := ResumeDelivery("earlier")
		_, err := f.client().Deliver(t.Context(), "t", []byte("{}"), d, DeliverOptions{})
		assert.Equal(t, "earlier", f.tries[0].key)
		assert.False(t, d.ShouldSplit(err))
		assert.True(t, d.InDoubt())
	})
}

func TestFinishTryWaitsForTheAnswer(t *testing.T) {
	faking(t, []reply{after(time.Minute, accepted)}, func(t *testing.T, f *fake) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := f.client().Deliver(ctx, "t", []byte("{}"), NewDelivery(), DeliverOptions{FinishTry: true})
		assert.NoError(t, err)
	})
}

// If a connection that was used before breaks, net/http sends a request with an Idempotency-Key again unasked.
func TestATryOnAReusedConnectionIsNotHidden(t *testing.T) {
	var requests atomic.Int64
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch requests.Add(1) {
		case 1:
			_, _ = io.WriteString(w, `{"accepted": 1, "offsets": []}`)
		case 2:
			panic(http.ErrAbortHandler)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	})
	w := c.NewWriter("t", WriterOptions{})
	require.NoError(t, w.WriteAndWait(t.Context(), numbered{}))
	var failed *WriteError
	require.ErrorAs(t, w.WriteAndWait(t.Context(), numbered{}), &failed)
	assert.True(t, failed.Unknown)
	assert.NoError(t, w.Close(t.Context()))
}

func TestWhatNoRetryCanCureFailsAtOnce(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	for want, c := range map[string]*Client{
		"certificate":         {URL: server.URL},
		"must be like http":   {URL: strings.Replace(server.URL, "https://127.0.0.1", "localhost", 1)},
		"URL must be":         {URL: "http://user:secret@bad host"},
		"has a line break or": {URL: server.URL, Token: "secret\n"},
	} {
		w := c.NewWriter("t", WriterOptions{})
		err := errors.Join(w.WriteAndWait(t.Context(), numbered{}), w.Close(t.Context()))
		assert.ErrorContains(t, err, "1 write not queued")
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
	}
}
