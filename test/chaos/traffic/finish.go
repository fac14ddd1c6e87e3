package traffic

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"mergeq/test/chaos/audit"
	"mergeq/test/chaos/stack"
)

// Audit stops the traffic, drains the queue, and checks the rows against what the clients were told.
// The error is nil if all is well, over at least minimum acknowledged writes.
func (t *Traffic) Audit(ctx context.Context, minimum int64) (*audit.Verdict, error) {
	t.Stop()
	verdict := &audit.Verdict{}
	for _, table := range t.tables {
		if err := stack.Await(ctx, table.name+" to drain", func(ctx context.Context) error { return t.drain(ctx, table) }); err != nil {
			return verdict, err
		}
		rows, err := readRows(ctx, t.servers[0].API, table.name)
		if err != nil {
			return verdict, err
		}
		verdict.Check(&table.history, rows)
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
		switch d, err := s.Depth(ctx, table.name); {
		case err != nil:
			return err
		case d.State != "ok":
			return fmt.Errorf("its state is %s", d.State)
		case *d.Depth != 0 || *d.Rejects != 0:
			return fmt.Errorf("it has a depth of %d and %d rejects", *d.Depth, *d.Rejects)
		}
	}
	return nil
}

func readRows(ctx context.Context, api stack.API, table string) (map[int64]audit.Row, error) {
	rows := map[int64]audit.Row{}
	for query := (url.Values{"limit": {"10000"}}); ; {
		var page struct {
			Rows []audit.Row
			Next string
		}
		if err := api.Call(ctx, http.MethodGet, "/v1/tables/"+table+"/rows?"+query.Encode(), nil, &page); err != nil {
			return nil, err
		}
		for _, row := range page.Rows {
			rows[row.Key] = row
		}
		if page.Next == "" {
			return rows, nil
		}
		query.Set("cursor", page.Next)
	}
}
