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

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/inspect"
	"mergeq/table"
)

// How many requests may read the queue at once.
const (
	maxStreams = 32
	maxMerges  = 2
)

var errEnough = errors.New("limit reached")

func withSlot(slots chan struct{}, fn func() error) error {
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
		return fn()
	default:
		return fault.New(fault.Busy, "%d such reads are running, which is the limit", cap(slots))
	}
}

func (c *call) recordRange() inspect.Range {
	return inspect.Range{From: c.position("from", checkpoint.Stored), To: c.position("to", checkpoint.Latest), Partitions: c.partitions()}
}

func (a *API) records(c *call) error {
	span, follow, left := c.recordRange(), c.flag("follow"), c.number("limit", math.MaxInt64, 1, math.MaxInt64)
	if c.wantsOnlyHeaders() {
		follow, left = false, 1
	}
	t, err := a.lookUpActive(c)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	if follow {
		defer context.AfterFunc(a.closing, cancel)()
	}
	stream := &recordStream{call: c, topic: t.Topic, left: left}
	send := func(records []inspect.Record) error {
		// A tail can outlive its token.
		if err := a.authorize(c); err != nil {
			return err
		}
		return stream.send(records)
	}
	err = withSlot(a.streams, func() error { return a.Service.Inspect.Records(ctx, t, span, follow, &c.memory, send) })
	if !stream.begun {
		return err
	}
	if err != nil && !errors.Is(err, errEnough) && ctx.Err() == nil {
		// The status has gone out, so the last line says why, and the missing end of the body shows the break.
		_, document := problem(err)
		_ = json.MarshalWrite(c.w, object{"error": document}, replyOptions)
		_ = stream.flush([]byte("\n"))
		panic(http.ErrAbortHandler)
	}
	return nil
}

type recordStream struct {
	call  *call
	topic string
	left  int64
	begun bool

	out     []byte
	input   bytes.Buffer
	decoder jsontext.Decoder
}

func (s *recordStream) send(records []inspect.Record) error {
	if !s.begun {
		begin(s.call.w, http.StatusOK, []string{"application/x-ndjson"})
		s.begun = true
	}
	records = records[:min(int64(len(records)), s.left)]
	for i := range records {
		var err error
		s.out, err = s.call.sendFull(s.appendRecord(s.out, &records[i]))
		if err != nil {
			return err
		}
	}
	if err := s.flush(s.out); err != nil {
		return err
	}
	// The records' memory is about to be given back, so nothing may still point to it.
	s.out, s.input = reuse(s.out), bytes.Buffer{}
	s.decoder.Reset(&s.input)
	s.left -= int64(len(records))
	if s.left == 0 {
		return errEnough
	}
	return nil
}

func (s *recordStream) flush(part []byte) error {
	if err := s.call.sendPart(part); err != nil {
		return err
	}
	return s.call.flush()
}

func (s *recordStream) appendRecord(out []byte, r *inspect.Record) []byte {
	out = table.AppendString(append(out, `{"topic":`...), s.topic)
	out = strconv.AppendInt(append(out, `,"partition":`...), int64(r.Partition), 10)
	out = strconv.AppendInt(append(out, `,"offset":`...), r.Offset, 10)
	out = r.Time.UTC().AppendFormat(append(out, `,"timestamp":"`...), time.RFC3339Nano)
	if r.ProducerTime {
		out = append(out, `","timestamp_type":"create_time","key":`...)
	} else {
		out = append(out, `","timestamp_type":"log_append_time","key":`...)
	}
	if r.Key == nil {
		out = append(out, "null"...)
	} else {
		out = table.AppendString(out, string(r.Key))
	}
	if r.IdempotencyKey != "" {
		out = table.AppendString(append(out, `,"idempotency_key":`...), r.IdempotencyKey)
	}
	if withWrites, ok := s.appendWrites(out, r.Value); ok {
		return append(withWrites, "}\n"...)
	}
	out = table.AppendString(append(out, `,"value":`...), string(r.Value))
	if !utf8.Valid(r.Value) {
		out = append(base64.StdEncoding.AppendEncode(append(out, `,"value_base64":"`...), r.Value), '"')
	}
	return append(out, "}\n"...)
}

// appendWrites lists a record's writes on one line, if it is JSON.
func (s *recordStream) appendWrites(out, value []byte) ([]byte, bool) {
	s.input = *bytes.NewBuffer(value)
	s.decoder.Reset(&s.input, jsontext.AllowDuplicateNames(true))
	out = append(out, `,"writes":[`...)
	for start := len(out); ; {
		write, err := s.decoder.ReadValue()
		if err != nil {
			return append(out, ']'), errors.Is(err, io.EOF) && len(out) > start
		}
		if write[0] == '[' {
			write = bytes.TrimSpace(write[1 : len(write)-1])
		}
		if len(out) > start && len(write) > 0 {
			out = append(out, ',')
		}
		out = append(out, table.OneLine(string(write))...)
	}
}
