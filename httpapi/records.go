package httpapi

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/munnerz/goautoneg"

	"mergeq/client"
	"mergeq/service/inspect"
	"mergeq/table"
)

// errLimitReached ends the read of a queue when as many records have been sent as were asked for.
var errLimitReached = errors.New("limit reached")

// listRecords sends a record on each line. With follow, it goes on until the client or the server leaves.
func (a *API) listRecords(c *call) error {
	records := c.query.recordRange()
	follow := c.query.flag("follow")
	limit := c.query.number("limit", math.MaxInt64, 1, math.MaxInt64)
	if c.r.Method == http.MethodHead {
		c.omitContentLength()
		follow = false
		limit = 1
	}
	stream, err := c.activeStream()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	if follow {
		stopWatching := context.AfterFunc(a.shuttingDown, cancel)
		defer stopWatching()
	}

	sender := &recordSender{call: c, topic: stream.Topic, remaining: limit}
	if err := a.recordReads.acquire(); err != nil {
		return err
	}
	defer a.recordReads.release()
	err = a.Service.Inspect.Records(ctx, stream, records, follow, &c.memory, sender.send)
	if !sender.begun {
		return err
	}
	failed := err != nil && !errors.Is(err, errLimitReached) && ctx.Err() == nil
	if failed {
		sender.sendError(err)
		abort()
	}
	return nil
}

// recordsType returns the media type of lines of records. A browser shows plain text, and generated clients can read it.
func (c *call) recordsType() []string {
	c.w.Header().Add("Vary", "Accept")
	if goautoneg.Negotiate(c.r.Header.Get("Accept"), []string{"application/x-ndjson", "text/plain"}) == "text/plain" {
		return textType
	}
	return ndjsonType
}

// A recordSender writes records as lines of client.Record. It appends the fields itself, because a record's
// writes are copied as they were sent, and can be nested more deeply than the JSON encoder would then allow.
type recordSender struct {
	call  *call
	topic string
	// remaining is how many more records may be sent.
	remaining int64
	// begun is set once the status has gone out.
	begun bool

	// These are kept only to be reused. decoder reads from input, which is the value of one record.
	out     []byte
	input   bytes.Buffer
	decoder jsontext.Decoder
}

// send sends some records at once, and keeps nothing of them. It returns errLimitReached after the last.
func (s *recordSender) send(records []inspect.Record) error {
	if err := s.call.api.authorize(s.call); err != nil { // An answer that follows the queue can outlive its token.
		return err
	}
	if !s.begun {
		s.call.begin(http.StatusOK, s.call.recordsType())
		s.begun = true
	}
	records = records[:min(int64(len(records)), s.remaining)]
	for i := range records {
		var err error
		s.out, err = s.call.sendIfFull(s.appendRecord(s.out, &records[i]))
		if err != nil {
			return err
		}
	}
	if err := s.sendNow(s.out); err != nil {
		return err
	}

	// The records' memory is about to be given back, so nothing may still point to it.
	s.out = reuse(s.out)
	s.input = bytes.Buffer{}
	s.decoder.Reset(&s.input)

	s.remaining -= int64(len(records))
	if s.remaining == 0 {
		return errLimitReached
	}
	return nil
}

// sendError sends the last line of an answer that failed midway.
func (s *recordSender) sendError(err error) {
	line := struct {
		Error *client.Problem `json:"error"`
	}{problemOf(err)}
	text, _ := encodeLine(line) // A Problem is plain data, which always encodes.
	_ = s.sendNow(text)         // The answer ends either way.
}

// sendNow sends a part without waiting for the connection's buffer to fill.
func (s *recordSender) sendNow(part []byte) error {
	if err := s.call.sendPart(part); err != nil {
		return err
	}
	return s.call.flush()
}

// appendRecord appends a record's line. It has the record's writes, or else its value as a string.
func (s *recordSender) appendRecord(out []byte, record *inspect.Record) []byte {
	timestampType := client.RecordTimestampTypeLogAppendTime
	if record.ProducerTime {
		timestampType = client.RecordTimestampTypeCreateTime
	}
	out = table.AppendString(append(out, `{"topic":`...), s.topic)
	out = strconv.AppendInt(append(out, `,"partition":`...), int64(record.Partition), 10)
	out = strconv.AppendInt(append(out, `,"offset":`...), record.Offset, 10)
	out = record.Time.UTC().AppendFormat(append(out, `,"timestamp":"`...), time.RFC3339Nano)
	out = table.AppendString(append(out, `","timestamp_type":`...), string(timestampType))
	out = append(out, `,"key":`...)
	if record.Key == nil {
		out = append(out, "null"...)
	} else {
		out = table.AppendString(out, string(record.Key))
	}
	if record.IdempotencyKey != "" {
		out = table.AppendString(append(out, `,"idempotency_key":`...), record.IdempotencyKey)
	}
	if withWrites, ok := s.appendWrites(out, record.Value); ok {
		return append(withWrites, "}\n"...)
	}
	out = table.AppendString(append(out, `,"value":`...), string(record.Value))
	if !utf8.Valid(record.Value) {
		out = base64.StdEncoding.AppendEncode(append(out, `,"value_base64":"`...), record.Value)
		out = append(out, '"')
	}
	return append(out, "}\n"...)
}

// appendWrites appends a record's writes as one array on one line. It reports false if the value is not
// JSON or holds no write. The value is a sequence of writes, and of arrays of them.
func (s *recordSender) appendWrites(out, value []byte) ([]byte, bool) {
	s.input = *bytes.NewBuffer(value)
	s.decoder.Reset(&s.input, jsontext.AllowDuplicateNames(true))
	out = append(out, `,"writes":[`...)
	hasWrites := false
	for {
		writes, err := s.decoder.ReadValue()
		if errors.Is(err, io.EOF) {
			return append(out, ']'), hasWrites
		}
		if err != nil {
			return nil, false
		}
		if writes.Kind() == '[' {
			writes = bytes.TrimSpace(writes[1 : len(writes)-1])
		}
		if len(writes) == 0 {
			continue
		}
		if hasWrites {
			out = append(out, ',')
		}
		out = append(out, table.OneLine(string(writes))...)
		hasWrites = true
	}
}
