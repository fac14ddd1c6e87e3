package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"

	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

var (
	plainRead   = metric{"plain read", report.Seconds}
	firstRead   = metric{"the first call", report.Seconds}
	hotRead     = metric{"the 10 hottest keys", report.Seconds}
	otherRead   = metric{"other keys", report.Seconds}
	slowestRead = metric{"the slowest later call", report.Seconds}
)

// pendingRows times a row with its pending writes, as a quota check would ask for it, against a plain read.
func pendingRows(ctx context.Context, l *lab) (rows []report.Row, err error) {
	const path = "A row with its pending writes, behind 500,000: "
	check := newQuotaCheck(l)
	embedded := newContender("embedded", check.trial(rig.Embedded))
	kafka := newContender("Kafka", check.trial(rig.Kafka))
	if err := l.runInTurn(ctx, embedded, kafka); err != nil {
		return nil, err
	}
	for _, c := range []*contender{embedded, kafka} {
		plain := c.series(plainRead)
		plain.Name = "a plain read"
		against := func(m metric) report.Row { return report.Row{Path: path + m.name, Ours: c.series(m), Theirs: plain} }
		rows = append(rows, against(firstRead), against(hotRead).AtMost(5), against(otherRead).AtMost(5), against(slowestRead))
	}
	return rows, nil
}

// A quotaCheck divides hot writes in three: those that are stored, the backlog, and those that come one at a time.
type quotaCheck struct {
	workload workload.Workload
	stored   workload.Workload
	backlog  workload.Workload
	// live are the last writes.
	live []workload.Change
}

func newQuotaCheck(l *lab) quotaCheck {
	stored := l.size(100_000)
	queued := stored + l.size(500_000)
	w := workload.Hot(workload.Plain(), queued+max(100, l.size(400)), stored)
	return quotaCheck{workload: w, stored: w.First(stored), backlog: w.First(queued), live: w.Changes(queued)}
}

func (q quotaCheck) trial(stack rig.Stack) trial {
	stored := rig.Requests(q.stored, batchSize)
	backlog := rig.RequestsFrom(q.backlog, q.stored.Writes, batchSize)
	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		server, err := r.Mergeq(ctx, rig.Options{Stack: stack}, q.workload)
		if err != nil {
			return nil, err
		}
		if _, err := server.Plan(1).Run(ctx, stored); err != nil {
			return nil, err
		}
		if _, err := server.Drain(ctx, q.stored); err != nil {
			return nil, err
		}
		if _, err := server.Plan(1).Run(ctx, backlog); err != nil {
			return nil, err
		}
		return q.ask(ctx, server)
	}
}

// ask sends each live write, and then reads its row with the pending writes, and a stored row without.
func (q quotaCheck) ask(ctx context.Context, server *rig.Server) (sample, error) {
	table := "/v1/tables/" + q.workload.Table
	plain := get(table+"/rows?key="+url.QueryEscape(q.workload.HottestKey()), wantRows(1))
	seconds := map[metric][]float64{}
	for i, change := range q.live {
		if _, err := post(table+"/writes", change.Write, nil).run(ctx, server); err != nil {
			return nil, err
		}
		took, err := get(table+"/rows?pending=true&key="+url.QueryEscape(change.Key), wantRow(change.Row)).run(ctx, server)
		if err != nil {
			return nil, err
		}
		kind := otherRead
		if i == 0 {
			kind = firstRead
		} else if change.Rank < 10 {
			kind = hotRead
		}
		seconds[kind] = append(seconds[kind], took.Seconds())

		took, err = plain.run(ctx, server)
		if err != nil {
			return nil, err
		}
		seconds[plainRead] = append(seconds[plainRead], took.Seconds())
	}
	result := sample{slowestRead: slices.Max(slices.Concat(seconds[hotRead], seconds[otherRead]))}
	for kind, values := range seconds {
		result[kind] = report.Median(values)
	}
	return result, nil
}

// wantRow checks every value of the reply's only row.
func wantRow(row json.RawMessage) check {
	return func(reply []byte) error {
		var got struct{ Rows []any }
		var want any
		if err := errors.Join(json.Unmarshal(reply, &got), json.Unmarshal(row, &want)); err != nil {
			return err
		}
		if !reflect.DeepEqual(got.Rows, []any{want}) {
			return fmt.Errorf("want the row %s", row)
		}
		return nil
	}
}
