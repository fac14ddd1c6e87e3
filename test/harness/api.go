package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"mergeq/client"
)

// An API calls an HTTP server, and shows its answers as they came. It is safe for concurrent use.
type API struct {
	URL string
	// Token, if set, is sent with each request.
	Token string
	// HTTP is nil for the default client.
	HTTP *http.Client
}

// A Reply is a whole answer.
type Reply struct {
	Status int
	Header http.Header
	Body   string
	// Took is the time from sending the request to the body's last byte.
	Took time.Duration
}

// Get returns a part of a JSON body, by a gjson path.
func (r Reply) Get(path string) gjson.Result { return gjson.Get(r.Body, path) }

// Decode decodes a JSON body.
func (r Reply) Decode(into any) error { return json.Unmarshal([]byte(r.Body), into) }

// Client returns mergeq's own client of the same server, for a caller that wants typed answers and errors.
func (a API) Client() *client.Client {
	return &client.Client{URL: a.URL, Token: a.Token, HTTP: a.HTTP}
}

// Open sends a request, with headers as names and values in turn. The caller closes the response's body.
func (a API) Open(ctx context.Context, method, path, body string, headers ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, a.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if a.Token != "" {
		request.Header.Set("Authorization", "Bearer "+a.Token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host // net/http ignores the header itself.
	}
	return cmp.Or(a.HTTP, http.DefaultClient).Do(request)
}

// Do is Open for an answer that is read whole. It returns the reply whatever its status.
func (a API) Do(ctx context.Context, method, path, body string, headers ...string) (Reply, error) {
	start := time.Now()
	response, err := a.Open(ctx, method, path, body, headers...)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	took := time.Since(start)
	return Reply{Status: response.StatusCode, Header: response.Header, Body: string(text), Took: took}, err
}

// Call is Do for a request that must succeed: any status but 2xx is an error. It sends body as JSON, unless it is nil.
func (a API) Call(ctx context.Context, method, path string, body any) (Reply, error) {
	var text []byte
	if body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return Reply{}, err
		}
		text = encoded
	}
	reply, err := a.Do(ctx, method, path, string(text), "Content-Type", "application/json")
	if err != nil {
		return Reply{}, err
	}
	if reply.Status/100 != 2 {
		return Reply{}, fmt.Errorf("%s %s: %d %s: %s", method, path, reply.Status, http.StatusText(reply.Status), reply.Body)
	}
	return reply, nil
}
