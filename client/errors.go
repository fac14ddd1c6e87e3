package client

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"
)

// maxProblem bounds what is read of a refusal.
const maxProblem = 1 << 20

// Error makes a Problem the error of a request that the server refused.
func (p *Problem) Error() string { return p.Detail }

// Retryable reports whether the same request may work later.
func (p *Problem) Retryable() bool {
	return p.Status >= http.StatusInternalServerError || p.Status == http.StatusTooManyRequests ||
		p.Status == http.StatusRequestTimeout
}

// readProblem returns the reason for a refusal. A proxy's answer is no problem document, so it gets a plain one.
func readProblem(response *http.Response) *Problem {
	problem := new(Problem)
	err := json.UnmarshalRead(io.LimitReader(response.Body, maxProblem), problem)
	if err != nil || problem.Detail == "" {
		problem = &Problem{Detail: fmt.Sprintf("%s answered %s", response.Request.URL.Host, response.Status)}
	}
	problem.Status = response.StatusCode
	return problem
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
