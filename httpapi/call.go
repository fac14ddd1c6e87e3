package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mergeq/httpapi/access"
	"mergeq/httpapi/connlimit"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/mempool"
)

const (
	// maxSettings is the size of the largest body that is not writes.
	maxSettings = 1 << 20
	// settingsGrowth is the memory that decoding such a body can take, in multiples of its size.
	settingsGrowth = 48
)

// A call is one request and its answer.
type call struct {
	api   *API
	route *route
	w     http.ResponseWriter
	r     *http.Request
	ctx   context.Context
	table string
	token *access.Token
	query url.Values
	// conn is nil unless the server listens through package connlimit.
	conn *connlimit.Conn
	// claim is what the request's bodies hold.
	claim claim
	// memory is what the answer holds. It is released when the answer has been sent.
	memory mempool.Reservation
	// err is the first bad parameter. Handlers read all of theirs, and then look.
	err error
}

func (c *call) readQuery(allowed []string) (err error) {
	if c.r.URL.RawQuery == "" || c.token == nil {
		return nil
	}
	if c.query, err = url.ParseQuery(c.r.URL.RawQuery); err != nil {
		return fault.New(fault.Malformed, "the query string: %w", err)
	}
	for name, values := range c.query {
		if !slices.Contains(allowed, name) {
			return fault.New(fault.InvalidParameter, "this route has no parameter %.80q: it takes %q", name, allowed)
		}
		if len(values) > 1 && name != "key" && name != "partition" {
			return fault.New(fault.InvalidParameter, "%s is given twice", name)
		}
	}
	return nil
}

func (c *call) refuse(format string, args ...any) {
	if c.err == nil {
		c.err = fault.New(fault.InvalidParameter, format, args...)
	}
}

// wantsOnlyHeaders reports whether a streamed answer may be cut short, because the request is a HEAD.
// The answer then has no Content-Length, which would be that of the shortened body.
func (c *call) wantsOnlyHeaders() bool {
	if c.r.Method != http.MethodHead {
		return false
	}
	c.w.Header()["Content-Length"] = nil
	return true
}

// flag reads a parameter that is true when it has no value.
func (c *call) flag(name string) bool {
	if !c.query.Has(name) {
		return false
	}
	value, err := strconv.ParseBool(cmp.Or(c.query.Get(name), "true"))
	if err != nil {
		c.refuse("%s must be true or false", name)
	}
	return value
}

func (c *call) number(name string, fallback, low, high int64) int64 {
	if c.query.Get(name) == "" {
		return fallback
	}
	n, err := strconv.ParseInt(c.query.Get(name), 10, 64)
	if err != nil || n < low || n > high {
		c.refuse("%s must be a whole number from %d to %d", name, low, high)
	}
	return n
}

func (c *call) position(name string, fallback checkpoint.Position) checkpoint.Position {
	if c.query.Get(name) == "" {
		return fallback
	}
	p, err := checkpoint.ParsePosition(c.query.Get(name), time.Now())
	if err != nil {
		c.refuse("%s: %w", name, err)
	}
	return p
}

func (c *call) partitions() (partitions []int) {
	for _, text := range c.query["partition"] {
		p, err := strconv.Atoi(text)
		if err != nil {
			c.refuse("partition must be a whole number")
		}
		partitions = append(partitions, p)
	}
	return partitions
}

// readSettings decodes a small JSON body, which may be empty.
func (c *call) readSettings(into any, code fault.Code) error {
	body, err := c.receive(maxSettings)
	if errors.Is(err, errTooLarge) {
		return fault.New(fault.TooLarge, "the body is larger than %d MiB", maxSettings>>20)
	}
	if err != nil {
		return err
	}
	defer body.release()
	text := bytes.TrimSpace(bytes.TrimPrefix(body.data, []byte("\ufeff")))
	if len(text) == 0 {
		return c.err
	}
	if err := body.chargeFor(settingsGrowth * len(text)); err != nil {
		return err
	}
	return cmp.Or(DecodeSettings(text, into, code), c.err)
}

// DecodeSettings decodes JSON strictly. A field that does not fit gets the code.
func DecodeSettings(text []byte, into any, code fault.Code) error {
	err := json.Unmarshal(text, into, json.RejectUnknownMembers(true))
	if _, syntax := errors.AsType[*jsontext.SyntacticError](err); syntax {
		return fault.New(fault.Malformed, "the body is not valid JSON: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	if unfit, ok := errors.AsType[*json.SemanticError](err); ok {
		return fault.New(code, "%s", explain(unfit))
	}
	return err
}

// explain says what is wrong with a field, without the names of Go types.
func explain(unfit *json.SemanticError) string {
	field := strconv.Quote(cmp.Or(strings.TrimPrefix(string(unfit.JSONPointer), "/"), "the body"))
	switch {
	case errors.Is(unfit, json.ErrUnknownName):
		return "there is no field " + field
	case unfit.Err != nil:
		return field + ": " + unfit.Err.Error()
	default:
		return field + " cannot be a JSON " + map[jsontext.Kind]string{
			'"': "string", '0': "number", '{': "object", '[': "array", 't': "boolean", 'f': "boolean", 'n': "null",
		}[unfit.JSONKind]
	}
}
