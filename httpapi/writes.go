package httpapi

import (
	"bytes"
	"net/http"
	"strings"

	"mergeq/client"
	"mergeq/input/spelling"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/intake"
)

// write answers 202 once a request's writes are queued, or 200 if they have been applied too.
// With status=200 it answers 200 either way, for senders that take no other status as success.
func (a *API) write(c *call) error {
	queuedStatus := http.StatusAccepted
	switch c.query.text("status") {
	case "":
	case "200":
		queuedStatus = http.StatusOK
	default:
		c.query.refuse("status can only be 200")
	}
	return a.answerWrites(c, (*call).readWrites, queuedStatus)
}

// A writesReader returns the body of a request to a stream, for the caller to release, and whether it is CSV and not JSON.
type writesReader func(*call, *catalog.Stream) (writes *body, isCSV bool, err error)

// answerWrites takes a request's writes, and answers with their receipt.
func (a *API) answerWrites(c *call, read writesReader, queuedStatus int) error {
	receipt, err := a.takeWrites(c, read)
	if err != nil {
		return withQueuedFact(err)
	}
	if c.stranger {
		receipt.Offsets = nil // They count everyone's requests.
	}
	answer := &client.Receipt{Accepted: int64(receipt.Accepted), Offsets: receipt.Offsets}
	if receipt.Applied {
		answer.Rejected = new(receipt.Rejected)
		if !c.stranger { // A reject may quote stored values.
			answer.Rejects = wireRejects(receipt.Rejects)
		}
		return c.ok(answer)
	}

	// This answer is too small to block, so it goes without the deadline and the timer that call.send sets.
	body, _ := encodeLine(answer) // It is only numbers, which always encode.
	c.begin(queuedStatus, jsonType)
	_, _ = c.w.Write(body) // The writes are queued, whether the client hears it or not.
	return nil
}

// withQueuedFact makes every 503 say whether the writes may have been kept. The intake says so if they
// got as far as the queue, so those of any other failure were not.
func withQueuedFact(err error) error {
	f := fault.Of(err)
	if statuses[f.Code] == http.StatusServiceUnavailable && f.Facts.Queued == "" {
		f.Facts.Queued = client.ProblemQueuedNo
	}
	return f
}

// A writeRequest is a request to write whose body has been read.
type writeRequest struct {
	stream *catalog.Stream
	// body is the writes, as JSON or CSV. It stays valid until takeWrites returns.
	body           *body
	spelling       spelling.Options
	idempotencyKey string
	wait           bool
	// allErrors asks for a refusal to list every invalid object.
	allErrors bool
	// admit charges the token's rate. It is nil if there is none.
	admit func(writes int) error
}

// takeWrites reads a request's writes, and passes them to the intake as JSON.
func (a *API) takeWrites(c *call, read writesReader) (intake.Receipt, error) {
	request := writeRequest{
		idempotencyKey: c.r.Header.Get("Idempotency-Key"),
		wait:           c.query.flag("wait"),
		spelling:       c.query.spellingOptions(),
		allErrors:      c.allErrors(),
		admit:          batchCharger(c.token),
	}
	if request.wait && c.stranger {
		return intake.Receipt{}, errStrangerWaits
	}
	var err error
	request.stream, err = c.declaredStream()
	if err != nil {
		return intake.Receipt{}, err
	}
	if err := intake.CheckWritable(request.stream); err != nil {
		return intake.Receipt{}, err
	}
	var csv bool
	request.body, csv, err = read(c, request.stream)
	if err != nil {
		return intake.Receipt{}, err
	}
	defer request.body.release()
	if c.mayRepeatSecret() {
		maskSecret(request.body.data, c.secret)
	}

	if len(bytes.TrimSpace(request.body.data)) == 0 {
		return intake.Receipt{}, fault.New(fault.Malformed, "the body is empty: send a JSON object, an array of them, NDJSON or CSV")
	}
	if csv {
		return a.writeCSV(c, request)
	}
	if request.allErrors {
		return a.writeOrListInvalid(c, request)
	}
	return a.writeJSON(c, request)
}

// readWrites is the writesReader of the route writes.
func (c *call) readWrites(stream *catalog.Stream) (writes *body, csv bool, err error) {
	sent, err := c.readText()
	if err != nil {
		return nil, false, err
	}
	if !isBinaryCloudEvent(c.r, stream, sent.data) {
		return sent, isCSV(c.r), nil
	}
	defer sent.release()
	writes, err = c.structuredEvent(sent)
	return writes, false, err
}

// withJSON returns the request for the intake, whose writes are the body or what that was converted to.
func (r *writeRequest) withJSON(writes []byte) intake.Request {
	return intake.Request{Body: writes, IdempotencyKey: r.idempotencyKey, Wait: r.wait, Admit: r.admit}
}

// spellingOptions returns how to read dates and numbers that could mean two things.
func (q *query) spellingOptions() spelling.Options {
	options := spelling.Options{
		DateOrder: spelling.DateOrder(q.text("date_order")),
		Decimal:   spelling.DecimalMark(q.text("decimal")),
	}
	if err := options.Check(); err != nil {
		q.refuse("%w", err)
	}
	return options
}

func isCSV(r *http.Request) bool { return mediaType(r) == "text/csv" }

// mediaType returns the request's Content-Type in lower case, without its parameters.
func mediaType(r *http.Request) string {
	name, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(name))
}
