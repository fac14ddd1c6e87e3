package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"mergeq/client"
	"mergeq/test/chaos/stack"
	"mergeq/test/harness"
)

const (
	// bystander takes small writes while the heavy inputs arrive.
	bystander counter = "bystander"

	documentsTable = `{"key": ["k"], "columns": [{"name": "k", "type": "int"}, {"name": "j", "type": "json", "merge": "append"}]}`
	largeRows      = 64
	largeRowSize   = 2 << 20
)

// heavyInputs are legal requests that take far more memory than an ordinary one. Each has a table of its own.
var heavyInputs = []struct {
	table string
	send  func(context.Context, *heavyClient) error
}{
	{"stalled_clients", stallClients},
	{"exponents", sendExponents},
	{"csv", sendCSV},
	{"large_rows", readLargeRows},
	{"many_rejects", sendRejects},
}

// sendHeavyInputs requires the server to stay within its memory, and to take other clients' writes meanwhile.
func (c *overloadCommand) sendHeavyInputs(ctx context.Context, st *stack.Stack, out io.Writer) error {
	if err := bystander.declare(ctx, st); err != nil {
		return err
	}
	server := st.Servers[0]
	for _, input := range heavyInputs {
		if err := st.Declare(ctx, input.table, documentsTable); err != nil {
			return err
		}
		heavy := &heavyClient{api: server.API, table: input.table, clients: c.Clients}
		if err := withBystander(ctx, server.Client(), func() error { return input.send(ctx, heavy) }); err != nil {
			return fmt.Errorf("%s: %w", input.table, err)
		}
		usage, err := server.Usage(ctx)
		if err != nil {
			return err
		}
		printLine(out, "after %s: peak resident memory %d MiB", input.table, usage.PeakMiB)
		if usage.PeakMiB > c.MaxMemory {
			return fmt.Errorf("%s: the server used more than %d MiB", input.table, c.MaxMemory)
		}
	}
	return nil
}

// withBystander sends small writes while fn runs, and requires that each is accepted.
func withBystander(ctx context.Context, api *client.Client, fn func() error) error {
	done := make(chan error, 1)
	go func() { done <- fn() }()
	for {
		if err := bystander.write(ctx, api, increments(1, 1)); err != nil {
			return errors.Join(fmt.Errorf("a small write: %w", err), <-done)
		}
		select {
		case err := <-done:
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// A heavyClient sends requests about one table.
type heavyClient struct {
	api     harness.API
	table   string
	clients int
}

// A heavyRequest is a call of one of the table's routes, and the status that it must get unless it gets a 429.
type heavyRequest struct {
	method, route, body string
	// headers are names and values in turn.
	headers []string
	status  int
}

// together sends a request from so many clients at once.
func (h *heavyClient) together(ctx context.Context, clients int, r heavyRequest) error {
	var group errgroup.Group
	for range clients {
		group.Go(func() error { return h.send(ctx, r) })
	}
	return group.Wait()
}

// send reads the answer without keeping it, since many large ones arrive at once.
func (h *heavyClient) send(ctx context.Context, r heavyRequest) error {
	response, err := h.api.Open(ctx, r.method, "/v1/tables/"+h.table+r.route, r.body, r.headers...)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != r.status && response.StatusCode != http.StatusTooManyRequests {
		return fmt.Errorf("%s %s: %s", r.method, r.route, response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

// postPacked posts a body with gzip, so that it has all arrived before the server can refuse it.
func (h *heavyClient) postPacked(ctx context.Context, clients, status int, contentType, body string) error {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := io.WriteString(packer, body)
	if err := errors.Join(err, packer.Close()); err != nil {
		return err
	}
	return h.together(ctx, clients, heavyRequest{
		method:  http.MethodPost,
		route:   "/writes",
		body:    packed.String(),
		headers: []string{"Content-Encoding", "gzip", "Content-Type", contentType},
		status:  status,
	})
}

// write queues a body. The idempotency key may be empty.
func (h *heavyClient) write(ctx context.Context, key string, body []byte) error {
	_, err := h.api.Client().Write(ctx, h.table, body, client.WriteOptions{IdempotencyKey: key})
	return err
}

func (h *heavyClient) update(ctx context.Context) error {
	_, err := h.api.Client().Update(ctx, h.table, client.UpdateOptions{})
	return err
}

// stallClients leaves requests unfinished in each way, and then requires a large write to be accepted.
func stallClients(ctx context.Context, h *heavyClient) error {
	start := "POST /v1/tables/" + h.table + "/writes HTTP/1.1\r\nHost: localhost\r\nContent-Length: 16000000\r\n"
	var manyFields strings.Builder
	for i := range 9000 {
		fmt.Fprintf(&manyFields, "%x:\r\n", i)
	}
	unfinished := slices.Concat(
		slices.Repeat([]string{start + "\r\n"}, 3*h.clients),
		slices.Repeat([]string{start + manyFields.String()}, h.clients),
		slices.Repeat([]string{start + "\r\n" + strings.Repeat(" ", 8<<20)}, 16),
	)
	for _, text := range unfinished {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(h.api.URL, "http://"))
		if err != nil {
			return err
		}
		defer conn.Close()                //nolint:errcheck // The server may have closed it.
		_, _ = io.WriteString(conn, text) // Likewise.
	}
	return h.write(ctx, "", []byte(`{"k":1}`+strings.Repeat(" ", 15<<20)))
}

// sendExponents sends bodies of a few kilobytes whose numbers take a thousand digits each.
func sendExponents(ctx context.Context, h *heavyClient) error {
	writes := func(count int) string {
		var body strings.Builder
		for k := range count {
			fmt.Fprintf(&body, `{"k":%d,"j":[0%s]}`+"\n", k, strings.Repeat(",1e999", 15_000))
		}
		return body.String()
	}
	if err := h.postPacked(ctx, h.clients, http.StatusRequestEntityTooLarge, "application/json", writes(170)); err != nil {
		return err
	}
	// These decode to 120 MB, which is just within the limit.
	if err := h.postPacked(ctx, 1, http.StatusAccepted, "application/json", writes(8)); err != nil {
		return err
	}
	return h.update(ctx)
}

// sendCSV sends files that grow sixfold as JSON.
func sendCSV(ctx context.Context, h *heavyClient) error {
	return h.postPacked(ctx, h.clients, http.StatusAccepted, "text/csv", "k"+strings.Repeat("\n1", 1<<20))
}

// readLargeRows stores rows of 2 MiB, changes each a little, and reads them in every way at once.
func readLargeRows(ctx context.Context, h *heavyClient) error {
	for _, item := range []string{strings.Repeat("x", largeRowSize), "small"} {
		for k := range largeRows {
			if err := h.write(ctx, "", fmt.Appendf(nil, `{"k":%d,"j":["%s"]}`, k, item)); err != nil {
				return err
			}
		}
		if err := h.update(ctx); err != nil {
			return err
		}
	}
	var readers errgroup.Group
	routes := []string{"/rows", "/rows?key=1", "/rows?format=csv", "/records?from=earliest", "/merged?from=earliest&to=32"}
	for _, route := range routes {
		readers.Go(func() error {
			return h.together(ctx, h.clients/len(routes), heavyRequest{method: http.MethodGet, route: route, status: http.StatusOK})
		})
	}
	return readers.Wait()
}

// sendRejects uses an idempotency key again for another body, which rejects each of that body's writes.
func sendRejects(ctx context.Context, h *heavyClient) error {
	for _, writes := range []int{1, 1_500_000} {
		if err := h.write(ctx, "used twice", bytes.Repeat([]byte(`{"k":1}`+"\n"), writes)); err != nil {
			return err
		}
	}
	return h.update(ctx)
}
