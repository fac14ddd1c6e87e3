package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

// A Client calls a JSON API.
type Client struct {
	URL   string
	Token string
}

// A Reply is the body of a 2xx, and the time to its last byte.
type Reply struct {
	Body []byte
	Took time.Duration
}

// Call sends the body, unless nil, as JSON. Any status but a 2xx is an error.
func (c Client) Call(ctx context.Context, method, path string, body any) (Reply, error) {
	request, err := c.request(ctx, method, path, body)
	if err != nil {
		return Reply{}, err
	}
	start := time.Now()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, content)
	}
	return Reply{content, time.Since(start)}, err
}

// Decode is Call without a body, which decodes the reply into result off the clock.
func (c Client) Decode(ctx context.Context, method, path string, result any) (time.Duration, error) {
	reply, err := c.Call(ctx, method, path, nil)
	if err != nil {
		return 0, err
	}
	return reply.Took, json.Unmarshal(reply.Body, result)
}

func (c Client) request(ctx context.Context, method, path string, body any) (*http.Request, error) {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, &content)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	return request, nil
}
