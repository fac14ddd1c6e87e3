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
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Client is safe for concurrent use.
//
// Streams and tables share one set of names, so the methods about a queue, such as Write, Update, Depth,
// Seek and Rejects, take the name of either.
type Client struct {
	// URL is that of the server, such as http://127.0.0.1:8080.
	URL string
	// Token is empty for a server without tokens.
	Token string
	// HTTP is nil for the default client.
	HTTP *http.Client
}

// An Answer is the server's answer to a request that succeeded.
type Answer[T any] struct {
	Value T
	// JSON is the text that Value was decoded from. It also has the fields that a later release adds.
	JSON []byte
}

// call sends a request and decodes the answer.
func call[T any](ctx context.Context, c *Client, r request) (Answer[T], error) {
	text, err := c.read(ctx, r)
	if err != nil {
		return Answer[T]{}, err
	}
	answer := Answer[T]{JSON: text}
	if len(text) == 0 {
		return answer, nil
	}
	// A write is shown as it was sent, so it may name a field twice.
	if err := json.Unmarshal(text, &answer.Value, jsontext.AllowDuplicateNames(true)); err != nil {
		return Answer[T]{}, fmt.Errorf("%s does not answer as mergeq does: %w", c.URL, err)
	}
	return answer, nil
}

// read returns the whole body of a successful answer.
func (c *Client) read(ctx context.Context, r request) ([]byte, error) {
	body, err := c.open(ctx, r)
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

// open returns the body of a successful answer, for the caller to close. Any other answer is a *Problem.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	outgoing, err := http.NewRequestWithContext(ctx, r.method, strings.TrimSuffix(c.URL, "/")+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	outgoing.URL.RawQuery = r.query.Encode()
	if c.Token != "" {
		outgoing.Header.Set("Authorization", "Bearer "+c.Token)
	}
	if r.idempotencyKey != "" {
		outgoing.Header.Set("Idempotency-Key", r.idempotencyKey)
	}
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(outgoing)
	if err != nil {
		return nil, &NoAnswer{Server: c.URL, Err: err}
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, readProblem(response)
	}
	return response.Body, nil
}

// A request is one call of a route.
type request struct {
	method, path   string
	query          url.Values
	body           []byte
	idempotencyKey string
}

// streamRequest returns a request about a stream's definition.
func streamRequest(method, stream string) request {
	return request{method: method, path: "/v1/streams/" + url.PathEscape(stream)}
}

// tableRequest returns a request to a route under a table. The routes about a queue take a stream's name there too.
func tableRequest(method, table, route string) request {
	return request{method: method, path: "/v1/tables/" + url.PathEscape(table) + route}
}

// The setters below leave a parameter out if its value is zero, so that the server's default holds.

func (r *request) setText(name, value string) {
	if value != "" {
		r.addParameter(name, value)
	}
}

func (r *request) setFlag(name string, value bool) {
	if value {
		r.addParameter(name, "true")
	}
}

func (r *request) setNumber(name string, value int64) {
	if value != 0 {
		r.addParameter(name, strconv.FormatInt(value, 10))
	}
}

func (r *request) setThrough(id *int64) {
	if id != nil {
		r.addParameter("through", strconv.FormatInt(*id, 10))
	}
}

func (r *request) setPartitions(partitions []int) {
	for _, partition := range partitions {
		r.addParameter("partition", strconv.Itoa(partition))
	}
}

func (r *request) setKey(key []string) {
	for _, value := range key {
		r.addParameter("key", value)
	}
}

func (r *request) addParameter(name, value string) {
	if r.query == nil {
		r.query = url.Values{}
	}
	r.query.Add(name, value)
}
