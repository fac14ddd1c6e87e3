// Package client is a Go client for mergeq's HTTP API.
//
//	c := &client.Client{URL: "http://127.0.0.1:8080", Token: token}
//	w := c.NewWriter("page_stats", client.WriterOptions{})
//
//	// Write returns once the write is buffered, and WriteAndWait once it is durably queued.
//	err := w.Write(ctx, PageView{Page: "/", Views: 1})
//	err = w.WriteAndWait(ctx, map[string]any{"page": "/pricing", "views": 1})
//
//	// At shutdown, Close sends what is left, or returns it in its error.
//	err = w.Close(ctx)
//
// A [Writer] batches writes, keeps their order, and retries them so that each counts once. [ReadRow] and
// [ReadRows] decode rows into the caller's type. [Client] has a method for each other route, which makes one
// request. Such a call fails with a [*Problem] if the server refused it, and with a [*NoAnswer] if the request
// was lost on its way there or back. A program that makes its own batches can retry them with [Client.Deliver].
//
// The package imports no other package of mergeq, so the server and the command line both use its types.
// Those are in types.gen.go, which "make generate" writes from the schemas of httpapi/openapi.yaml.
//
// A Writer (writer.go) passes a write through encode.go (to JSON), buffer.go (into a batch), send.go (which takes
// bad writes out of a batch, or halves it), deliver.go (which retries) and client.go (which makes a request).
// If it fails, report.go tells the program.
package client
