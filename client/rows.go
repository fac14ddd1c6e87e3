package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
)

// ReadRows returns the rows that a query chooses, in key order, and fetches page after page as the loop goes on.
// The query's Limit is the size of a page. After an error, the loop ends.
//
// A row is decoded into a T by the rules of encoding/json, except that a number in an interface is a json.Number,
// which keeps every digit. A decimal comes as a JSON string: it fits a string, a json.Number or a decimal type.
func ReadRows[T any](ctx context.Context, c *Client, table string, query RowQuery) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		query := query // Each loop over the sequence begins at the start.
		for {
			page, err := c.Rows(ctx, table, query)
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, text := range page.Value.Rows {
				row, err := decodeRow[T](table, text)
				if !yield(row, err) || err != nil {
					return
				}
			}
			if page.Value.Next == nil {
				return
			}
			query.Cursor = *page.Value.Next
		}
	}
}

// ReadRow returns the row with the query's Key, decoded as by ReadRows, and whether there is one.
// With Pending, the row has its queued writes merged in.
func ReadRow[T any](ctx context.Context, c *Client, table string, query RowQuery) (row T, found bool, err error) {
	if len(query.Key) == 0 {
		return row, false, errors.New("reading one row needs its Key")
	}
	page, err := c.Rows(ctx, table, query)
	if err != nil || len(page.Value.Rows) == 0 {
		return row, false, err
	}
	if len(page.Value.Rows) > 1 || page.Value.Next != nil {
		return row, false, fmt.Errorf("several rows of %s begin with this Key: give a value for each column of the key", table)
	}
	row, err = decodeRow[T](table, page.Value.Rows[0])
	return row, err == nil, err
}

func decodeRow[T any](table string, text []byte) (T, error) {
	var row T
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&row); err != nil {
		return row, fmt.Errorf("cannot decode a row of %s: %w", table, err)
	}
	return row, nil
}
