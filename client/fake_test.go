package client

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

// A numbered is the write of these tests. With one digit and no padding, its line has lineSize bytes.
type numbered struct {
	N   int    `json:"n"`
	Pad string `json:"pad,omitempty"`
}

const lineSize = len(`{"n":1}` + "\n")

func numbersOf(writes []json.RawMessage) []int {
	var numbers []int
	for _, text := range writes {
		var write numbered
		if err := json.Unmarshal(text, &write); err != nil {
			panic(err)
		}
		numbers = append(numbers, write.N)
	}
	return numbers
}

// A try is one request that a fake got.
type try struct {
	*http.Request
	key     string
	numbers []int
	// at is the time since the fake was made.
	at time.Duration
}

// A reply is a way to answer a try.
type reply func(try) (*http.Response, error)

func status(code int, body string, header ...string) reply {
	return func(try) (*http.Response, error) {
		response := &http.Response{StatusCode: code, Status: fmt.Sprint(code), Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
		if len(header) > 0 {
			response.Header.Set(header[0], header[1])
		}
		return response, nil
	}
}

func failing(err error) reply { return func(try) (*http.Response, error) { return nil, err } }

// after answers once some time has passed, unless the request is cancelled.
func after(delay time.Duration, then reply) reply {
	return func(r try) (*http.Response, error) {
		select {
		case <-time.After(delay):
			return then(r)
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	}
}

// invalid refuses the writes at some positions, each with a reason that quotes its position.
func invalid(positions ...int) reply {
	problem := Problem{Code: ErrorCodeInvalidWrite, Detail: "the first"}
	for _, position := range positions {
		problem.Invalid = append(problem.Invalid, InvalidObject{Index: position, Column: "n", Reason: fmt.Sprint("secret ", position)})
	}
	text, _ := json.Marshal(problem)
	return status(422, string(text))
}

var (
	accepted    = status(202, `{"accepted": 1, "offsets": []}`)
	forbidden   = status(403, `{"code": "forbidden", "detail": "no"}`)
	tooLarge    = status(413, "<html>")
	notQueued   = status(503, `{"detail": "down", "queued": "no"}`)
	maybeQueued = status(503, `{"detail": "down", "queued": "unknown"}`)
	lost        = failing(io.ErrUnexpectedEOF)
	unreachable = failing(&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED})
	frozen      = after(time.Hour, accepted)
)

// A fake stands in for the server and the program around a Writer. It is for use in a synctest bubble.
type fake struct {
	t     *testing.T
	began time.Time

	mu sync.Mutex
	// replies answer the tries in turn, and the last of them all further ones.
	replies  []reply
	tries    []try
	reported []*WriteError
}

// faking runs a test in a bubble, which also fails it if it leaves a goroutine behind.
func faking(t *testing.T, replies []reply, test func(*testing.T, *fake)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, &fake{t: t, began: time.Now(), replies: replies}) })
}

func (f *fake) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	var writes []json.RawMessage
	for line := range bytes.Lines(body) {
		writes = append(writes, line)
	}
	this := try{Request: r, key: r.Header.Get("Idempotency-Key"), numbers: numbersOf(writes), at: time.Since(f.began)}
	f.mu.Lock()
	answer := f.replies[min(len(f.tries), len(f.replies)-1)]
	f.tries = append(f.tries, this)
	f.mu.Unlock()
	return answer(this)
}

func (f *fake) client() *Client {
	return &Client{URL: "http://mergeq.test", Token: "secret", HTTP: &http.Client{Transport: f}}
}

// writer returns a Writer whose errors the fake gathers.
func (f *fake) writer(options WriterOptions) *Writer {
	options.OnError = func(err *WriteError) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.reported = append(f.reported, err)
	}
	return f.client().NewWriter("t", options)
}

func (f *fake) write(w *Writer, numbers ...int) {
	for _, n := range numbers {
		assert.NoError(f.t, w.Write(f.t.Context(), numbered{N: n}))
	}
}

// sendAll writes some numbers with a new Writer, and closes it.
func (f *fake) sendAll(options WriterOptions, numbers ...int) {
	w := f.writer(options)
	f.write(w, numbers...)
	assert.NoError(f.t, w.Close(f.t.Context()))
}

// sent returns the writes of each try, once all goroutines have come to rest.
func (f *fake) sent() (numbers [][]int) {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.tries {
		numbers = append(numbers, r.numbers)
	}
	return numbers
}

// keys returns a letter for each try's key, such as "aab".
func (f *fake) keys() string {
	letters := map[string]byte{}
	var keys []byte
	for _, r := range f.tries {
		if letters[r.key] == 0 {
			letters[r.key] = 'a' + byte(len(letters))
		}
		keys = append(keys, letters[r.key])
	}
	return string(keys)
}

// failures returns the errors that OnError got, such as "[1 2] unknown".
func (f *fake) failures() (failures []string) {
	for _, err := range f.reported {
		outcome := "not queued"
		if err.Unknown {
			outcome = "unknown"
		}
		failures = append(failures, fmt.Sprint(numbersOf(err.Writes), " ", outcome))
	}
	return failures
}

// start runs a call in a goroutine until it blocks or returns.
func start(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}

func captureLog(t *testing.T) *bytes.Buffer {
	var log bytes.Buffer
	before := slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	t.Cleanup(func() { slog.SetDefault(before) })
	return &log
}
