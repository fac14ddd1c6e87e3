package client

import (
	"bytes"
	stdjson "encoding/json"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// encodeOptions keep the habits of encoding/json, except for those by which it silently changes a value.
var encodeOptions = json.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	// encoding/json replaces the bytes that are not UTF-8.
	jsontext.AllowInvalidUTF8(false),
	// It skips a MarshalJSON with a pointer receiver if the value has no address, so a big.Int becomes {}.
	jsonv1.CallMethodsWithLegacySemantics(false),
	// It encodes a struct that has only unexported fields as {}, and leaves out fields whose tags collide.
	jsonv1.ReportErrorsWithLegacySemantics(false),
	// The server needs neither sorted names nor escaped HTML, and both take time.
	json.Deterministic(false),
	jsontext.EscapeForHTML(false),
	jsontext.EscapeForJS(false),
	// The library has a Number of its own, and would take the standard library's for a string.
	json.WithMarshalers(json.MarshalToFunc(func(e *jsontext.Encoder, n stdjson.Number) error {
		return jsonv1.Number(n).MarshalJSONTo(e)
	})),
)

// maxPooledLine keeps a rare large write from holding on to its memory.
const maxPooledLine = 64 << 10

// A lineEncoder turns one write at a time into a line of NDJSON.
type lineEncoder struct {
	line bytes.Buffer
	json jsontext.Encoder
}

var lineEncoders = sync.Pool{New: func() any { return new(lineEncoder) }}

// encode returns a write as one JSON object and a line break. The text is valid until release.
func (e *lineEncoder) encode(write any) ([]byte, error) {
	e.line.Reset()
	e.json.Reset(&e.line, encodeOptions)
	if err := json.MarshalEncode(&e.json, write); err != nil {
		return nil, fmt.Errorf("cannot encode the write: %w", err)
	}
	line := e.line.Bytes()
	if line[0] != '{' {
		return nil, fmt.Errorf("a write must encode as a JSON object, which this %T does not: give a struct, a map or a json.RawMessage", write)
	}
	if len(line) > MaxBody {
		return nil, fmt.Errorf("the write is larger than %d MiB", MaxBody>>20)
	}
	return line, nil
}

func (e *lineEncoder) release() {
	if e.line.Cap() <= maxPooledLine {
		lineEncoders.Put(e)
	}
}
