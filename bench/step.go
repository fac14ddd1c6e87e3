package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"mergeq/bench/rig"
	"mergeq/client"
)

// A step is a call to mergeq that counts only if its reply is right.
type step struct {
	method, path string
	body         any
	check        check
}

// A check returns an error unless the body of a reply is right.
type check func(reply []byte) error

// get returns a step that reads a path. The check may be nil.
func get(path string, check check) step {
	return step{method: http.MethodGet, path: path, check: check}
}

// post returns a step that sends a body as JSON. The body and the check may be nil.
func post(path string, body any, check check) step {
	return step{method: http.MethodPost, path: path, body: body, check: check}
}

// run makes the call, and returns its time without that of the check.
func (s step) run(ctx context.Context, server *rig.Server) (time.Duration, error) {
	reply, err := server.Call(ctx, s.method, s.path, s.body)
	if err != nil {
		return 0, err
	}
	if s.check != nil {
		if err := s.check([]byte(reply.Body)); err != nil {
			return 0, fmt.Errorf("%s %s: %w, in %.300s", s.method, s.path, err, reply.Body)
		}
	}
	return reply.Took, nil
}

// expect decodes the reply as a T, and compares a number in it with want.
func expect[T any](what string, want int, count func(T) int) check {
	return func(reply []byte) error {
		var decoded T
		if err := json.Unmarshal(reply, &decoded); err != nil {
			return err
		}
		return equal(what, want, count(decoded))
	}
}

func equal(what string, want, got int) error {
	if got != want {
		return fmt.Errorf("want %d %s, got %d", want, what, got)
	}
	return nil
}

// wantAll combines checks of one reply.
func wantAll(checks ...check) check {
	return func(reply []byte) error {
		for _, check := range checks {
			if err := check(reply); err != nil {
				return err
			}
		}
		return nil
	}
}

// wantWrites checks an update's report.
func wantWrites(writes int) check {
	return expect("writes", writes, func(update client.Report) int { return int(update.Writes) })
}

// wantDuplicates checks an update's report.
func wantDuplicates(duplicates int) check {
	return expect("duplicates", duplicates, func(update client.Report) int { return int(update.Duplicates) })
}

// wantPastWrites checks the total of past updates.
func wantPastWrites(writes int) check {
	return expect("writes", writes, func(reply struct{ Updates []struct{ Writes int } }) (total int) {
		for _, update := range reply.Updates {
			total += update.Writes
		}
		return total
	})
}

// wantRows checks the number of rows in the reply.
func wantRows(rows int) check {
	return expect("rows", rows, func(reply struct{ Rows []struct{} }) int { return len(reply.Rows) })
}

// wantDepth checks the depth of one table. An unknown depth is null, and must not pass for 0.
func wantDepth(records int) check {
	return expect("records queued", records, func(reply struct{ Depth *int }) int {
		if reply.Depth == nil {
			return -1
		}
		return *reply.Depth
	})
}

// wantTotalDepth checks the total depth of all the tables.
func wantTotalDepth(records int) check {
	return expect("records queued", records, func(reply struct{ Tables []struct{ Depth int } }) (total int) {
		for _, table := range reply.Tables {
			total += table.Depth
		}
		return total
	})
}

// wantOffset checks a field of the reply's only partition.
func wantOffset(field string, offset int) check {
	return expect("as the "+field, offset, func(reply struct{ Partitions []map[string]any }) int {
		for _, partition := range reply.Partitions {
			if value, ok := partition[field].(float64); ok {
				return int(value)
			}
		}
		return -1
	})
}

func wantLines(count int) check {
	return func(reply []byte) error { return equal("lines", count, bytes.Count(reply, []byte("\n"))) }
}
