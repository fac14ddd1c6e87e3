package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"mergeq/client"
)

type Usage struct {
	Customer string      `json:"customer"`
	Tokens   int64       `json:"tokens"`
	Cost     json.Number `json:"cost,omitempty"`
}

func Example() {
	server := startServer()
	defer server.Close()
	ctx := context.Background()

	c := &client.Client{URL: server.URL}
	w := c.NewWriter("usage", client.WriterOptions{
		OnError: func(err *client.WriteError) { fmt.Printf("%v: %s\n", err, err.Writes) },
	})
	for _, write := range []any{
		Usage{Customer: "acme", Tokens: 120, Cost: "0.0024"},
		json.RawMessage(`{"customer": "acme", "tokens": "many"}`),
		map[string]any{"customer": "bolt", "tokens": 7},
	} {
		if err := w.Write(ctx, write); err != nil {
			log.Print(err)
		}
	}

	shutdown, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := w.Close(shutdown); err != nil {
		log.Print(err) // A *client.CloseError holds the writes that are left.
	}
	// Output: 1 write not queued: column "tokens": "many" is not a number: [{"customer":"acme","tokens":"many"}]
}

func ExampleWriter_WriteAndWait() {
	server := startServer()
	defer server.Close()
	ctx := context.Background()

	c := &client.Client{URL: server.URL}
	w := c.NewWriter("usage", client.WriterOptions{})
	fmt.Println(w.WriteAndWait(ctx, Usage{Customer: "acme", Tokens: 120}))
	fmt.Println(w.WriteAndWait(ctx, map[string]any{"customer": "acme", "tokens": "many"}))
	fmt.Println(w.Close(ctx))
	// Output:
	// <nil>
	// 1 write not queued: column "tokens": "many" is not a number
	// <nil>
}

func ExampleReadRow() {
	server := startServer()
	defer server.Close()

	c := &client.Client{URL: server.URL}
	query := client.RowQuery{Key: []string{"acme"}, Pending: true}
	usage, found, err := client.ReadRow[Usage](context.Background(), c, "usage", query)
	fmt.Println(usage.Tokens, usage.Cost, found, err)
	// Output: 9007199254740993 0.0024 true <nil>
}

func ExampleReadRows() {
	server := startServer()
	defer server.Close()

	c := &client.Client{URL: server.URL}
	for usage, err := range client.ReadRows[Usage](context.Background(), c, "usage", client.RowQuery{}) {
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Println(usage.Customer, usage.Tokens)
	}
	// Output: acme 9007199254740993
}

// startServer stands in for "mergeq serve", with a table usage that has one row.
func startServer() *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		before, _, bad := bytes.Cut(body, []byte(`"many"`))
		answer := `{"accepted": 1, "offsets": []}`
		switch {
		case r.Method == http.MethodGet:
			answer = `{"rows": [{"customer": "acme", "tokens": 9007199254740993, "cost": "0.0024"}], "next": null}`
		case bad:
			w.WriteHeader(http.StatusUnprocessableEntity)
			answer = fmt.Sprintf(`{"detail": %q, "index": %d}`, `column "tokens": "many" is not a number`, bytes.Count(before, []byte("\n")))
		}
		_, _ = io.WriteString(w, answer)
	}))
}
