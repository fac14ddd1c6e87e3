// Package client holds the types of mergeq's HTTP API, and a Go client for it. It imports no other
// package of mergeq, so the server and the command line both use its types.
//
// The types are in types.gen.go, which "make generate" writes from the schemas of httpapi/openapi.yaml
// with the settings in the folder codegen. routes.go has a method for each route that the client calls,
// client.go sends the requests, and errors.go has the two ways in which a call fails: a *Problem is
// the server's refusal, and a *NoAnswer is a request that was lost on its way there or back.
package client

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Client is safe for concurrent use.
type Client struct {
	URL   string
	Token string
	// HTTP is nil for the default client.
	HTTP *http.Client
}

// A Request is one call of a route.
type Request struct {
	Method, Path string
	Query        url.Values
	Body         []byte
	// IdempotencyKey makes writes safe to send again.
	IdempotencyKey string
}

// Open returns the body of a successful answer, for the caller to close. Any other answer is a *Problem.
func (c *Client) Open(ctx context.Context, r Request) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, r.Method, strings.TrimSuffix(c.URL, "/")+r.Path, bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = r.Query.Encode()
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	if r.IdempotencyKey != "" {
		request.Header.Set("Idempotency-Key", r.IdempotencyKey)
	}
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(request)
	if err != nil {
		return nil, &NoAnswer{Server: c.URL, Err: err}
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, readProblem(response)
	}
	return response.Body, nil
}

// An Answer is the server's answer to a request that succeeded.
type Answer[T any] struct {
	Value T
	// JSON is the text that Value was decoded from. It also has the fields that a later release adds.
	JSON []byte
}

// call sends a request and decodes the answer.
func call[T any](ctx context.Context, c *Client, r Request) (Answer[T], error) {
	var answer Answer[T]
	text, err := c.Call(ctx, r, &answer.Value)
	if err != nil {
		return Answer[T]{}, err
	}
	answer.JSON = text
	return answer, nil
}

// Call returns the JSON of a successful answer, and decodes it into a value unless that is nil.
func (c *Client) Call(ctx context.Context, r Request, into any) ([]byte, error) {
	text, err := c.read(ctx, r)
	if err != nil {
		return nil, err
	}
	if into != nil && len(text) > 0 {
		// A rejected write is shown as it was sent, so it may name a field twice.
		if err := json.Unmarshal(text, into, jsontext.AllowDuplicateNames(true)); err != nil {
			return nil, fmt.Errorf("%s does not answer as mergeq does: %w", c.URL, err)
		}
	}
	return text, nil
}

// read returns the whole body of a successful answer.
func (c *Client) read(ctx context.Context, r Request) ([]byte, error) {
	body, err := c.Open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err != nil {
		return nil, &NoAnswer{Server: c.URL, Err: err}
	}
	return text, nil
}
