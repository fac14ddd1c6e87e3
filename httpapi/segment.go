package httpapi

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"mergeq/service/catalog"
	"mergeq/service/fault"
)

// segmentPath is what Segment's SDKs add to the host that they are given.
const segmentPath = "/v1/batch"

// errNotSegment quotes nothing of the body, which holds the token.
var errNotSegment = fault.New(fault.Malformed, `the body must be one JSON object with one array "batch", as Segment's SDKs send it`)

// writeSegmentBatch queues the messages that one of Segment's SDKs sends. It answers 200, as Segment does.
func (a *API) writeSegmentBatch(c *call) error {
	return a.answerWrites(c, (*call).readSegmentBatch, http.StatusOK)
}

// readSegmentBatch is a writesReader that keeps only the messages. The rest of the body has the token, as "writeKey".
func (c *call) readSegmentBatch(*catalog.Stream) (writes *body, csv bool, err error) {
	writes, err = c.readText()
	if err != nil {
		return nil, false, err
	}
	batch, ok := findSegmentBatch(writes.data)
	if !ok {
		writes.release()
		return nil, false, errNotSegment
	}
	writes.data = writes.data[:copy(writes.data, batch)]
	return writes, false, nil
}

// lenientJSON leaves the faults of a single write for the intake to find, which may make a reject of it.
var lenientJSON = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// findSegmentBatch returns the part of text that is the array "batch".
func findSegmentBatch(text []byte) (batch []byte, ok bool) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), lenientJSON...) // It reads a bytes.Buffer in place.
	if open, err := decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return nil, false
	}
	for decoder.PeekKind() == '"' {
		name, err := decoder.ReadToken()
		if err != nil {
			return nil, false
		}
		isBatch := name.String() == "batch"
		value, err := decoder.ReadValue()
		if err != nil {
			return nil, false
		}
		if !isBatch {
			continue
		}
		if batch != nil || value.Kind() != '[' {
			return nil, false
		}
		end := int(decoder.InputOffset())
		batch = text[end-len(value) : end]
	}
	if _, err := decoder.ReadToken(); err != nil { // The closing brace.
		return nil, false
	}
	_, err := decoder.ReadToken()
	return batch, batch != nil && errors.Is(err, io.EOF)
}
