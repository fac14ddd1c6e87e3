package traffic

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"mergeq/client"
	"mergeq/test/chaos/audit"
	"mergeq/test/harness"
)

// Audit stops the traffic, drains the queue, and checks the rows against what the writers were told.
// The error is nil if all is well, over at least minimum acknowledged writes.
func (t *Traffic) Audit(ctx context.Context, minimum int64) (*audit.Verdict, error) {
	t.Stop()
	verdict := &audit.Verdict{}
	for _, table := range t.tables {
		err := harness.Await(ctx, table.name+" to drain", func(ctx context.Context) error { return t.drain(ctx, table) })
		if err != nil {
			return verdict, err
		}
		name, check := table.name, verdict.Check
		if table.ofEvents {
			name, check = audit.EventLists, verdict.CheckEvents
		}
		rows, err := readRows(ctx, t.servers[0].Client, name)
		if err != nil {
			return verdict, err
		}
		check(&table.history, rows)
	}
	if err := harness.Await(ctx, "a last comparison of the tables", t.compare); err != nil {
		return verdict, err
	}
	if broken := t.broken.Load(); broken != nil {
		return verdict, errors.Join(*broken, verdict.Err(minimum))
	}
	return verdict, verdict.Err(minimum)
}

// drain succeeds when every server can update, and then sees nothing queued or rejected.
func (t *Traffic) drain(ctx context.Context, table *table) error {
	for _, s := range t.servers {
		if err := t.update(ctx, s, table); err != nil {
			return err
		}
		answer, err := s.Depth(ctx, table.name)
		if err != nil {
			return err
		}
		depth := answer.Value
		if depth.State != "ok" {
			return fmt.Errorf("its state is %s", depth.State)
		}
		if *depth.Depth != 0 || *depth.Rejects != 0 {
			return fmt.Errorf("it has a depth of %d and %d rejects", *depth.Depth, *depth.Rejects)
		}
	}
	return nil
}

// readRows returns every row of a table, by key.
func readRows(ctx context.Context, api *client.Client, table string) (map[int64]audit.Row, error) {
	rows := map[int64]audit.Row{}
	query := client.RowQuery{Limit: 10_000}
	for {
		answer, err := api.Rows(ctx, table, query)
		if err != nil {
			return nil, err
		}
		var page struct {
			Rows []audit.Row
			Next string
		}
		if err := json.Unmarshal(answer.JSON, &page); err != nil {
			return nil, err
		}
		for _, row := range page.Rows {
			rows[row.Key] = row
		}
		if page.Next == "" {
			return rows, nil
		}
		query.Cursor = page.Next
	}
}
