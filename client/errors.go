package client

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
)

// maxProblem bounds what is read of a refusal, which may give the reasons of 10,000 bad writes.
const maxProblem = 32 << 20

// Error makes a Problem the error of a request that the server refused.
func (p *Problem) Error() string { return p.Detail }

// Retryable reports whether the same request may work later.
func (p *Problem) Retryable() bool {
	return p.Status >= http.StatusInternalServerError || p.Status == http.StatusTooManyRequests ||
		p.Status == http.StatusRequestTimeout
}

// readProblem returns the reason for a refusal. A proxy's answer is no problem document, so it gets a plain one.
func readProblem(host string, response *http.Response) *Problem {
	problem := new(Problem)
	err := json.UnmarshalRead(io.LimitReader(response.Body, maxProblem), problem)
	if err != nil || problem.Detail == "" {
		problem = &Problem{Detail: fmt.Sprintf("%s answered %s", host, response.Status)}
	}
	problem.Status = response.StatusCode
	return problem
}

// A postponed is a refusal that says how long to wait before the next try.
type postponed struct {
	*Problem
	retryAfter time.Duration
}

func (e *postponed) Unwrap() error { return e.Problem }

// withRetryAfter adds the Retry-After of an answer, in seconds or as a date, to its problem.
func withRetryAfter(problem *Problem, header http.Header) error {
	text := header.Get("Retry-After")
	// A number that is out of range is parsed as the largest.
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return &postponed{problem, time.Duration(seconds) * time.Second}
	}
	if date, err := http.ParseTime(text); err == nil {
		return &postponed{problem, time.Until(date)}
	}
	return problem
}

func retryAfterOf(err error) time.Duration {
	if refusal, ok := errors.AsType[*postponed](err); ok {
		return refusal.retryAfter
	}
	return 0
}

// A NoAnswer is a request that failed on its way there or back.
type NoAnswer struct {
	Server string
	Err    error

	// connecting and connected are set if the transport said that it sought a connection, and that it got one.
	connecting, connected bool
}

func (e *NoAnswer) Unwrap() error { return e.Err }

func (e *NoAnswer) Error() string {
	cause := e.Err
	if wrapped, ok := errors.AsType[*url.Error](cause); ok {
		cause = wrapped.Err
	}
	if e.Unsent() {
		return fmt.Sprintf("cannot reach %s (%v)", e.Server, cause)
	}
	return fmt.Sprintf("no answer from %s: %v", e.Server, cause)
}

// Unsent reports whether no connection could be made, so that the server cannot have seen the request.
func (e *NoAnswer) Unsent() bool {
	if e.connecting || e.connected {
		return !e.connected
	}
	// A transport other than that of net/http tells only by its error.
	op, ok := errors.AsType[*net.OpError](e.Err)
	return (ok && op.Op == "dial") || e.untrusted()
}

// untrusted reports whether the server's certificate was refused.
func (e *NoAnswer) untrusted() bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](e.Err)
	return ok
}
