package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"mergeq/bench/rig"
)

// A step is a call to mergeq that counts only if its reply is right.
type step struct {
	method, path string
	body         any
	check        check
}

type check func(reply []byte) error

func (s step) take(ctx context.Context, server *rig.Server) (time.Duration, error) {
	reply, err := server.Call(ctx, s.method, s.path, s.body)
	if err == nil && s.check != nil {
		if err = s.check(reply.Body); err != nil {
			err = fmt.Errorf("%s %s: %w, in %.300s", s.method, s.path, err, reply.Body)
		}
	}
	return reply.Took, err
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

// wrote checks an update's report.
func wrote(writes int) check {
	return expect("writes", writes, func(update rig.Update) int { return update.Writes })
}

// recalls checks the total of past updates.
func recalls(writes int) check {
	return expect("writes", writes, func(reply struct{ Updates []rig.Update }) (total int) {
		for _, update := range reply.Updates {
			total += update.Writes
		}
		return total
	})
}

// holds checks the number of rows in the reply.
func holds(rows int) check {
	return expect("rows", rows, func(reply struct{ Rows []struct{} }) int { return len(reply.Rows) })
}

// queued checks the depth of one table, or the total of many.
func queued(records int) check {
	type depths struct {
		Depth  int
		Tables []struct{ Depth int }
	}
	return expect("records queued", records, func(reply depths) int {
		for _, table := range reply.Tables {
			reply.Depth += table.Depth
		}
		return reply.Depth
	})
}

// at checks a field of the reply's only partition.
func at(field string, offset int) check {
	return expect("as the "+field, offset, func(reply struct{ Partitions []map[string]any }) int {
		for _, partition := range reply.Partitions {
			if value, ok := partition[field].(float64); ok {
				return int(value)
			}
		}
		return -1
	})
}

func lines(count int) check {
	return func(reply []byte) error { return equal("lines", count, bytes.Count(reply, []byte("\n"))) }
}
