package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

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
	// HTTP makes the requests. If it is nil, connections are kept alive and shared, and the environment's proxy
	// is used. Redirects are never followed in either case: one would turn a POST into a GET, whose success means nothing.
	HTTP *http.Client
}

// String returns the server's URL without any user or password, so that printing a Client shows no token.
func (c Client) String() string {
	server, err := url.Parse(c.URL)
	if err != nil || server.Host == "" {
		return "an invalid URL"
	}
	server.User = nil
	server.RawQuery = ""
	return server.String()
}

// GoString keeps the token out of what the verb %#v prints.
func (c Client) GoString() string { return fmt.Sprintf("client.Client{URL: %q}", c.String()) }

// LogValue keeps the token out of logs.
func (c Client) LogValue() slog.Value { return slog.StringValue(c.String()) }

var defaultTransport = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
	TLSHandshakeTimeout: 10 * time.Second,
	ForceAttemptHTTP2:   true,
	// With the usual two, concurrent calls would mostly open connections of their own.
	MaxIdleConnsPerHost: 64,
	// Servers and proxies often close a connection after a minute, and a write that crosses that is in doubt.
	IdleConnTimeout: 30 * time.Second,
	// A small batch leaves with its headers in one system call.
	WriteBufferSize: 64 << 10,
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
		return Answer[T]{}, fmt.Errorf("%s does not answer as mergeq does: %w", c, err)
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
		return nil, &NoAnswer{Server: c.String(), Err: err}
	}
	return text, nil
}

// open returns the body of a successful answer, for the caller to close. Any other answer is a *Problem.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	var connecting, connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connecting.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	outgoing, err := c.newRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	response, err := c.httpClient().Do(outgoing)
	if err != nil {
		return nil, &NoAnswer{Server: c.String(), Err: err, connecting: connecting.Load(), connected: connected.Load()}
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, withRetryAfter(readProblem(outgoing.URL.Host, response), response.Header)
	}
	return response.Body, nil
}

// newRequest checks the URL and the token itself: the errors of net/http would quote a password, or look like an outage.
func (c *Client) newRequest(ctx context.Context, r request) (*http.Request, error) {
	outgoing, err := http.NewRequestWithContext(ctx, r.method, strings.TrimSuffix(c.URL, "/")+r.path, bytes.NewReader(r.body))
	if err != nil || outgoing.URL.Host == "" || (outgoing.URL.Scheme != "http" && outgoing.URL.Scheme != "https") {
		return nil, errors.New("the client's URL must be like http://HOST:PORT or https://HOST")
	}
	if strings.ContainsFunc(c.Token, unicode.IsControl) {
		return nil, errors.New("the token has a line break or another control character")
	}
	outgoing.URL.RawQuery = r.query.Encode()
	if c.Token != "" {
		outgoing.Header.Set("Authorization", "Bearer "+c.Token)
	}
	if r.idempotencyKey != "" {
		outgoing.Header.Set("Idempotency-Key", r.idempotencyKey)
	}
	if r.noReplay {
		outgoing.GetBody = nil
	}
	return outgoing, nil
}

func (c *Client) httpClient() *http.Client {
	httpClient := http.Client{Transport: defaultTransport}
	if c.HTTP != nil {
		httpClient = *c.HTTP
	}
	httpClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &httpClient
}

// A request is one call of a route.
type request struct {
	method, path   string
	query          url.Values
	body           []byte
	idempotencyKey string
	// noReplay stops net/http from sending the request again by itself, which would hide a try that may have been queued.
	noReplay bool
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
