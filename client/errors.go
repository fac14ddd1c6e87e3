package client

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"

	"mergeq/service/admin"
	"mergeq/service/fault"
)

const maxProblem = 1 << 20

// A Problem is an answer that refuses a request.
type Problem struct {
	Status int        `json:"status"`
	Code   fault.Code `json:"code"`
	Detail string     `json:"detail"`
	// Index counts the writes before the one at fault, if one is, and Reason says what is wrong with it.
	Index  *int   `json:"index"`
	Reason string `json:"reason"`
	// Queued is "no" or "unknown" when the server could not take writes.
	Queued string `json:"queued"`
	// Expect is what a refused seek would have done, to send back with the forced one.
	Expect *admin.Expectation `json:"expect"`
}

func (p *Problem) Error() string { return p.Detail }

// Passing reports whether the same request may work later.
func (p *Problem) Passing() bool {
	return p.Status >= http.StatusInternalServerError || p.Status == http.StatusTooManyRequests || p.Status == http.StatusRequestTimeout
}

// readProblem also takes the answer of a proxy, which is no problem document.
func readProblem(response *http.Response) *Problem {
	p := new(Problem)
	if json.UnmarshalRead(io.LimitReader(response.Body, maxProblem), p) != nil || p.Detail == "" {
		p = &Problem{Detail: fmt.Sprintf("%s answered %s", response.Request.URL.Host, response.Status)}
	}
	p.Status = response.StatusCode
	return p
}

// A NoAnswer is a request that failed on its way there or back.
type NoAnswer struct {
	Server string
	Err    error
}

func (e *NoAnswer) Unwrap() error { return e.Err }

func (e *NoAnswer) Error() string {
	cause := e.Err
	if wrapped, ok := errors.AsType[*url.Error](cause); ok {
		cause = wrapped.Err
	}
	if e.Unsent() {
		return fmt.Sprintf(`cannot reach %s (%v): start it with "mergeq serve", or give --server`, e.Server, cause)
	}
	return fmt.Sprintf("no answer from %s: %v", e.Server, cause)
}

// Unsent reports whether no connection could be made.
func (e *NoAnswer) Unsent() bool {
	op, ok := errors.AsType[*net.OpError](e.Err)
	return ok && op.Op == "dial"
}
