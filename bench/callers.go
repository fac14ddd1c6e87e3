package main

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"mergeq/bench/baseline"
	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
	"mergeq/client"
	"mergeq/test/harness"
)

const concurrentCallers = 256

// A callee takes one write a call, from many goroutines.
type callee struct {
	// write returns once the write is durable.
	write func(context.Context, *baseline.Write) error
	// verify fails unless the callee holds exactly what was sent.
	verify func(sent workload.Workload) error
}

// A calleeOpener starts a callee for the workload's table.
type calleeOpener func(context.Context, *rig.Rig, workload.Workload) (callee, error)

// durableCalls compares the Go client with the other ways in which goroutines can count durably.
func durableCalls(ctx context.Context, l *lab) ([]report.Row, error) {
	const path = "One write a call, 256 goroutines that wait"
	w := l.hot(workload.Plain(), hotWrites)
	w.Racing = true
	writes, err := decodeWrites(w)
	if err != nil {
		return nil, err
	}
	c := calls{workload: w, writes: writes, limit: l.limit(3 * time.Second)}
	embedded := newContender("Go client, embedded", c.trial(goWriter(rig.Embedded)))
	kafka := newContender("Go client, Kafka", c.trial(goWriter(rig.Kafka)))
	upsert := newContender("an upsert a call", c.trial(pgxUpserts))
	redis := newContender("Redis, synced", c.trial(redisCounters(false)))
	pipelined := newContender("Redis, synced and pipelined", c.trial(redisCounters(true)))
	if err := l.runInTurn(ctx, embedded, upsert, redis, pipelined, kafka); err != nil {
		return nil, err
	}
	var rows []report.Row
	for _, ours := range []*contender{embedded, kafka} {
		rows = append(rows,
			compare(path, intakeRate, ours, upsert).AtLeast(10),
			compare(path, intakeRate, ours, redis).AtLeast(2),
			compare(path, intakeRate, ours, pipelined),
		)
	}
	return rows, nil
}

func decodeWrites(w workload.Workload) ([]baseline.Write, error) {
	return baseline.Decode(bytes.NewReader(rig.Requests(w, w.Writes)[0].Body))
}

// calls is a workload as Go values. A slow contender gets as far as the limit lets it.
type calls struct {
	workload workload.Workload
	writes   []baseline.Write
	limit    time.Duration
}

// trial returns the trial that makes the calls to a new callee, after a warm-up that is a fifth as long.
func (c calls) trial(open calleeOpener) trial {
	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		callee, err := open(ctx, r, c.workload)
		if err != nil {
			return nil, err
		}
		warm, err := callUntil(ctx, callee, c.writes[:len(c.writes)/5], c.limit/5)
		if err != nil {
			return nil, err
		}
		start := time.Now()
		measured, err := callUntil(ctx, callee, c.writes[warm:], c.limit)
		if err != nil {
			return nil, err
		}
		took := time.Since(start)
		return sample{intakeRate: rate(measured, took)}, callee.verify(c.workload.First(warm + measured))
	}
}

// callUntil shares the writes among the callers until the limit has passed, and returns how many of the first were made.
func callUntil(ctx context.Context, callee callee, writes []baseline.Write, limit time.Duration) (int, error) {
	var taken atomic.Int64
	var expired atomic.Bool
	timer := time.AfterFunc(limit, func() { expired.Store(true) })
	defer timer.Stop()

	group, ctx := errgroup.WithContext(ctx)
	for range concurrentCallers {
		group.Go(func() error {
			for !expired.Load() {
				next := int(taken.Add(1)) - 1
				if next >= len(writes) {
					break
				}
				if err := callee.write(ctx, &writes[next]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return min(int(taken.Load()), len(writes)), err
}

func goWriter(stack rig.Stack) calleeOpener {
	return func(ctx context.Context, r *rig.Rig, w workload.Workload) (callee, error) {
		server, err := r.Mergeq(ctx, rig.Options{Stack: stack}, w)
		if err != nil {
			return callee{}, err
		}
		writer := (&client.Client{URL: server.URL}).NewWriter(w.Table, client.WriterOptions{})
		r.Defer(writer.Close)
		return callee{
			write: func(ctx context.Context, write *baseline.Write) error { return writer.WriteAndWait(ctx, write) },
			verify: func(sent workload.Workload) error {
				_, err := server.Drain(ctx, sent)
				return err
			},
		}, nil
	}
}

func pgxUpserts(ctx context.Context, r *rig.Rig, w workload.Workload) (callee, error) {
	db, err := r.NewDatabase(ctx, w)
	if err != nil {
		return callee{}, err
	}
	pool, err := newPool(ctx, db.URL)
	if err != nil {
		return callee{}, err
	}
	r.Defer(func(context.Context) error {
		pool.Close()
		return nil
	})
	return callee{
		write:  func(ctx context.Context, write *baseline.Write) error { return baseline.Upsert(ctx, pool, write) },
		verify: func(sent workload.Workload) error { return sent.Verify(ctx, db.DB) },
	}, nil
}

// redisCounters uses a private server, since it changes the server's settings.
func redisCounters(pipelined bool) calleeOpener {
	return func(ctx context.Context, r *rig.Rig, _ workload.Workload) (callee, error) {
		server, err := harness.StartRedis(ctx, r.Dir, "")
		if err != nil {
			return callee{}, err
		}
		r.Defer(func(context.Context) error {
			server.Kill()
			return nil
		})
		counters, err := baseline.OpenCounters(ctx, server.Servers[0].Addr, concurrentCallers, pipelined)
		if err != nil {
			return callee{}, err
		}
		r.Defer(func(context.Context) error { return counters.Close() })
		return callee{
			write: counters.Add,
			verify: func(sent workload.Workload) error {
				writes, err := decodeWrites(sent)
				return errors.Join(err, counters.Verify(ctx, writes))
			},
		}, nil
	}
}
