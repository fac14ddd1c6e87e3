package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"mergeq/client"
	"mergeq/httpapi/metrics"
	"mergeq/input/fields"
	"mergeq/input/jsonseq"
	"mergeq/input/sheet"
	"mergeq/input/spelling"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/intake"
	"mergeq/table"
)

// csvRowGrowth is the memory that converting a row of CSV can take, in multiples of its size.
const csvRowGrowth = 8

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

// writeJSON first offers the body to the intake as it stands, so that plain JSON is read only once.
// If a write is refused, it may hold a value as people write it, such as "1,200", so the body is normalized
// and offered again. With a decimal comma it is normalized at once, since that changes the meaning of "1.234".
func (a *API) writeJSON(c *call, request writeRequest) (intake.Receipt, error) {
	if err := request.body.chargeUnlessSmall(intake.RecordMemory(request.stream, len(request.body.data))); err != nil {
		return intake.Receipt{}, err
	}
	if request.spelling != (spelling.Options{}) {
		if _, err := spelledFields(request); err != nil {
			return intake.Receipt{}, fault.New(fault.InvalidParameter, "date_order and decimal cannot be used here, since %w", err)
		}
	}
	// Where invalid writes are queued, no refusal would show that the body needs the options.
	normalizeFirst := request.spelling.Decimal == spelling.Comma ||
		(request.stream.OnInvalid == table.Reject && request.spelling != spelling.Options{})
	if !normalizeFirst {
		receipt, err := a.Service.Intake.Write(c.ctx, request.stream, request.withJSON(request.body.data))
		if _, invalid := errors.AsType[*table.WriteError](err); !invalid {
			return receipt, err
		}
	}
	return a.writeNormalizedJSON(c, request)
}

// spelledFields returns the fields whose spellings can be converted in JSON, or why there are none.
func spelledFields(request writeRequest) (*table.Definition, error) {
	if request.stream.Envelope != "" {
		return nil, errors.New("the writes come in an envelope")
	}
	set := fields.OfRouter(request.stream.Router)
	return set.Definition, set.CheckSpelling(request.spelling)
}

// writeNormalizedJSON converts people's spellings of values to plain JSON, and passes that to the intake.
func (a *API) writeNormalizedJSON(c *call, request writeRequest) (intake.Receipt, error) {
	// The zero Charset is UTF-8, unless a byte order mark names another.
	text, err := c.toUTF8(request.body.data, spelling.Charset{}, spelling.Growth*len(request.body.data))
	if err != nil {
		return intake.Receipt{}, err
	}
	defer text.release()
	normalized := text.data
	var misspelt error
	definition, unspelled := spelledFields(request)
	if unspelled == nil {
		convert := spelling.JSON
		if request.stream.OnInvalid == table.Reject {
			convert = spelling.JSONKeepingBad
		}
		normalized, misspelt = convert(text.data, definition, request.spelling)
		if misspelt != nil && normalized == nil {
			return intake.Receipt{}, locateInJSON(request.stream.Router, text.data, misspelt)
		}
	}
	receipt, err := a.Service.Intake.Write(c.ctx, request.stream, request.withJSON(normalized))
	if invalid, ok := errors.AsType[*table.WriteError](err); ok && misspelt != nil {
		err = explainSpelling(text.data, invalid, definition, request.spelling)
	}
	if err != nil {
		return intake.Receipt{}, locateInJSON(request.stream.Router, text.data, err)
	}
	return receipt, nil
}

// explainSpelling returns why a refused write could not be normalized, which names the cure, or else the refusal itself.
func explainSpelling(text []byte, invalid *table.WriteError, definition *table.Definition, options spelling.Options) error {
	index := 0
	for write := range table.Objects(text) {
		if index < invalid.Index {
			index++
			continue
		}
		_, err := spelling.JSON(write, definition, options)
		if misspelt, ok := errors.AsType[*table.WriteError](err); ok {
			misspelt.Index = index
			return misspelt
		}
		break
	}
	return invalid
}

// writeCSV converts CSV to JSON, and passes that to the intake.
func (a *API) writeCSV(c *call, request writeRequest) (intake.Receipt, error) {
	writes, err := c.csvToJSON(request)
	if invalid, ok := errors.AsType[*sheet.Error](err); ok {
		// The file may fit a definition that another server has just declared.
		if later := a.Service.Catalog.Recheck(c.ctx, request.stream); later != nil {
			request.stream = later
			return a.writeCSV(c, request)
		}
		return intake.Receipt{}, lineFault(invalid.Line, invalid.WriteError())
	}
	if err != nil {
		return intake.Receipt{}, err
	}
	defer writes.release()

	if err := writes.chargeUnlessSmall(intake.RecordMemory(request.stream, len(writes.data))); err != nil {
		return intake.Receipt{}, err
	}
	receipt, err := a.Service.Intake.Write(c.ctx, request.stream, request.withJSON(writes.data))
	if invalid, ok := errors.AsType[*table.WriteError](err); ok {
		return intake.Receipt{}, lineFault(lineOf(writes.data, invalid.Index), invalid)
	}
	return receipt, err
}

// csvToJSON returns a body, for the caller to release, that has each write on the line where its row was.
func (c *call) csvToJSON(request writeRequest) (*body, error) {
	options := sheet.Options{Options: request.spelling, Null: c.query.text("null")}
	if t := request.stream.Own(); t != nil {
		options.Arrays = t.Arrays()
	}
	csv := request.body.data
	rows, err := fields.OfRouter(request.stream.Router).ReadCSV(spelling.Text(bytes.NewReader(csv)), options)
	if err != nil {
		return nil, fault.New(fault.InvalidWrite, "%w", err)
	}
	writes := c.newBody()
	if err := writes.fillConverted(rows, csvRowGrowth*min(len(csv), sheet.MaxRow)); err != nil {
		writes.release()
		return nil, err
	}
	return writes, nil
}

// A lineError places a refused write by its line, as suits a file, and not by its index.
type lineError struct {
	line    int
	invalid *table.WriteError
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %s", e.line, e.invalid.Detail()) }
func (e *lineError) Unwrap() error { return e.invalid }

// lineFault returns the refusal of the write on a line.
func lineFault(line int, invalid *table.WriteError) error {
	f := fault.New(fault.InvalidWrite, "%w", &lineError{line, invalid})
	f.Facts.Line = line
	f.Facts.Column = invalid.Column
	return f
}

// csvHeader matches a first line with a separator, and no JSON before that.
var csvHeader = regexp.MustCompile(`^[^\s{[][^\r\n{[]*[,;\t|]`)

// locateInJSON adds the line to the refusal of a write, and returns any other error as it is.
// It also adds the reason alone, for a client that cuts a file into requests and counts the lines itself.
func locateInJSON(router *table.Router, text []byte, err error) error {
	invalid, ok := errors.AsType[*table.WriteError](err)
	if !ok {
		return err
	}
	f := fault.Of(invalid)
	f.Facts.Reason = invalid.Detail()
	object := invalid.Index
	if router.Envelope != "" {
		object = envelopeOf(router, text, invalid.Index)
		f.Facts.Envelope = &object
	}
	f.Facts.Line = lineOf(text, object)
	switch {
	case csvHeader.Match(text):
		f.Err = fmt.Errorf(`%w; if this is CSV, send it with "Content-Type: text/csv"`, invalid)
	case f.Facts.Line > 1:
		f.Err = fmt.Errorf("line %d, %w", f.Facts.Line, invalid)
	}
	return f
}

// lineOf returns the line, from 1, on which one of a body's objects begins.
func lineOf(body []byte, index int) int {
	offset, _ := jsonseq.Find(body, index)
	return 1 + jsonseq.LineBreaks(body[:offset])
}

// envelopeOf returns the index, among a body's objects, of the one that holds the write with an index.
func envelopeOf(router *table.Router, body []byte, index int) int {
	decoder := router.NewDecoder()
	defer decoder.Release()
	decoder.Incoming = true
	_, objects := jsonseq.Find(body, math.MaxInt) // This leaves a plain sequence, which can be cut anywhere.
	var write table.RoutedWrite
	for object := range objects {
		end, _ := jsonseq.Find(body, 1)
		decoder.Start(body[:end], time.Now())
		for ; ; index-- {
			err := decoder.Next(&write, nil)
			if errors.Is(err, io.EOF) {
				break
			}
			if index == 0 {
				return object
			}
		}
		body = body[end:]
	}
	return objects
}

// countRefusedWrite counts a refusal in the metrics. It leaves out a client that hung up,
// which would look like a failing back end.
func (a *API) countRefusedWrite(c *call, err error) {
	if c.ctx.Err() != nil {
		return
	}
	name := c.table
	if a.Service.Catalog.Cached(name) == nil {
		name = metrics.NoTable
	}
	a.Metrics.CountRefusal(name, fault.Of(err).Code)
}

// logInvalidWrite tells the operator of a sender whose writes are refused, since many senders
// never look at the answer. The error's own message is left out, because it quotes values.
func (a *API) logInvalidWrite(c *call, err error) {
	f := fault.Of(err)
	if f.Code != fault.InvalidWrite && f.Code != fault.Malformed {
		return
	}
	if !a.refusalLog.Allow() {
		return
	}
	reason := "the body does not fit its format or the table"
	if invalid, ok := errors.AsType[*table.WriteError](err); ok && invalid.Cause != "" {
		reason = invalid.Cause
	}
	a.Log.Warn("write refused", "table", c.table, "column", a.columnForLog(c.table, f.Facts.Column), "reason", reason)
}

var plainName = regexp.MustCompile(`^[$\pL_][\pL\pN_]*$`)

// columnForLog hides a field's name that may be data, as in an object keyed by email address.
// It keeps the table's columns, and any name that looks like a misspelling of one.
func (a *API) columnForLog(tableName, field string) string {
	if field == "" || plainName.MatchString(field) {
		return field
	}
	hasColumn := func(t *catalog.Table) bool { return t.Lookup(field) != nil }
	if stream := a.Service.Catalog.Cached(tableName); stream != nil && slices.ContainsFunc(stream.Tables, hasColumn) {
		return field
	}
	return "…"
}
