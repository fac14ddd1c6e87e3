package stack

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

var client = &http.Client{Timeout: Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 32}}

// An API calls one server. It never retries.
type API struct{ URL string }

// A Problem is an answer other than 2xx.
type Problem struct {
	Status               int
	Code, Detail, Queued string
}

func (p *Problem) Error() string { return fmt.Sprintf("%d %s: %s", p.Status, p.Code, p.Detail) }

// Refusal reports whether the answer promises that nothing was queued.
func (p *Problem) Refusal() bool { return p.Status/100 == 4 || p.Queued == "no" }

// A Receipt says where a request was queued.
type Receipt struct {
	Offsets []struct{ Partition, Offset int64 }
}

// A Report is what an update did.
type Report struct {
	Writes, Duplicates int64
	Complete           bool
	Partitions         []struct{ To int64 }
}

// A Depth is how far a table is behind its queue.
type Depth struct {
	State          string
	Depth, Rejects *int64
}

// Write posts writes. The idempotency key may be empty.
func (a API) Write(ctx context.Context, table, key string, body []byte) (receipt Receipt, err error) {
	answer, err := a.send(ctx, http.MethodPost, "/v1/tables/"+table+"/writes", key, body)
	if err == nil {
		err = json.Unmarshal(answer, &receipt)
	}
	return receipt, err
}

func (a API) Update(ctx context.Context, table string) (report Report, err error) {
	err = a.Call(ctx, http.MethodPost, "/v1/tables/"+table+"/update", nil, &report)
	return report, err
}

func (a API) Depth(ctx context.Context, table string) (depth Depth, err error) {
	err = a.Call(ctx, http.MethodGet, "/v1/tables/"+table+"/depth", nil, &depth)
	return depth, err
}

// Call decodes the answer into out, unless that is nil.
func (a API) Call(ctx context.Context, method, path string, body []byte, out any) error {
	answer, err := a.send(ctx, method, path, "", body)
	if err != nil || out == nil {
		return err
	}
	return json.Unmarshal(answer, out)
}

func (a API) send(ctx context.Context, method, path, key string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, a.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if key != "" {
		request.Header.Set("Idempotency-Key", key)
	}
	request.GetBody = nil // Or net/http would resend it, and hide an attempt from the history.
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode/100 == 2 {
		return answer, err
	}
	problem := &Problem{}
	if err := json.Unmarshal(answer, problem); err != nil {
		return nil, fmt.Errorf("%s is no problem document: %w", response.Status, err)
	}
	return nil, problem
}
