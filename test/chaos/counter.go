package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"

	"mergeq/test/chaos/stack"
)

// A counter is the name of a table of sums, for experiments that know what each sum must be.
type counter string

func (c counter) declare(ctx context.Context, on *stack.Stack) error {
	return on.Declare(ctx, string(c), `{"key": ["key"], "columns": [{"name": "key", "type": "int"}, {"name": "n", "type": "int", "merge": "sum"}]}`)
}

// increments returns a body that adds times to each of the first rows.
func increments(rows, times int) []byte {
	var once []byte
	for key := range rows {
		once = fmt.Appendf(once, `{"key":%d,"n":1}`+"\n", key)
	}
	return bytes.Repeat(once, times)
}

// sums returns the stored sums in key order.
func (c counter) sums(ctx context.Context, api stack.API) (sums []int, err error) {
	var page struct{ Rows []struct{ N int } }
	err = api.Call(ctx, http.MethodGet, "/v1/tables/"+string(c)+"/rows?limit=10000", nil, &page)
	for _, row := range page.Rows {
		sums = append(sums, row.N)
	}
	return sums, err
}
