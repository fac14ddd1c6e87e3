package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"mergeq/client"
	"mergeq/test/chaos/stack"
)

// A counter is the name of a table of sums, for experiments that know what each sum must be.
type counter string

func (c counter) declare(ctx context.Context, st *stack.Stack) error {
	return st.Declare(ctx, string(c), `{"key": ["key"], "columns": [
		{"name": "key", "type": "int"}, {"name": "n", "type": "int", "merge": "sum"}]}`)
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
func (c counter) sums(ctx context.Context, api *client.Client) ([]int, error) {
	answer, err := api.Rows(ctx, string(c), client.RowQuery{Limit: 10_000})
	if err != nil {
		return nil, err
	}
	var page struct{ Rows []struct{ N int } }
	if err := json.Unmarshal(answer.JSON, &page); err != nil {
		return nil, err
	}
	var sums []int
	for _, row := range page.Rows {
		sums = append(sums, row.N)
	}
	return sums, nil
}

// write queues a body of increments, without an idempotency key.
func (c counter) write(ctx context.Context, api *client.Client, body []byte) error {
	_, err := api.Write(ctx, string(c), body, client.WriteOptions{})
	return err
}

func (c counter) update(ctx context.Context, api *client.Client) (client.Report, error) {
	answer, err := api.Update(ctx, string(c), client.UpdateOptions{})
	return answer.Value, err
}
