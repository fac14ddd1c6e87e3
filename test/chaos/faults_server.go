package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mergeq/client"
	"mergeq/internal/crashpoint"
	"mergeq/internal/ctxtime"
	"mergeq/test/chaos/stack"
	"mergeq/test/chaos/traffic"
	"mergeq/test/harness"
)

// takeoverBound is how long a frozen server may hold up the others: 15 s to count as frozen,
// up to 5 s until a waiter looks, and the rest for the backlog on a busy machine.
const takeoverBound = 90 * time.Second

func (s *testbed) anyServer() *stack.Server { return s.Servers[s.random.IntN(len(s.Servers))] }
func (s *testbed) anyStream() string        { return traffic.Streams[s.random.IntN(len(traffic.Streams))] }

// waitAWhile lets the traffic run on for a random time.
func (s *testbed) waitAWhile(ctx context.Context) error {
	return ctxtime.Sleep(ctx, time.Duration(100+s.random.IntN(1500))*time.Millisecond)
}

func kill(ctx context.Context, s *testbed) error {
	if err := s.waitAWhile(ctx); err != nil {
		return err
	}
	s.anyServer().Kill()
	return nil
}

func killAt(point string) func(context.Context, *testbed) error {
	return func(ctx context.Context, s *testbed) error {
		server := s.anyServer()
		if err := server.KillAt(point); err != nil {
			return err
		}
		return s.awaitCrashPoint(ctx, server, point, func() bool { return !server.Alive() })
	}
}

func freeze(ctx context.Context, s *testbed) error {
	server := s.anyServer()
	if err := server.Freeze(); err != nil {
		return err
	}
	// It stays frozen for twice as long as at a crash point.
	err := errors.Join(s.waitAWhile(ctx), s.waitAWhile(ctx))
	return errors.Join(err, server.Thaw())
}

func freezeAt(point string) func(context.Context, *testbed) error {
	return func(ctx context.Context, s *testbed) error {
		server, err := s.freezeAnyServerAt(ctx, point)
		if err != nil {
			return err
		}
		err = s.waitAWhile(ctx)
		return errors.Join(err, server.Thaw())
	}
}

func (s *testbed) freezeAnyServerAt(ctx context.Context, point string) (*stack.Server, error) {
	server := s.anyServer()
	if err := server.FreezeAt(point); err != nil {
		return nil, err
	}
	if err := s.awaitCrashPoint(ctx, server, point, server.Frozen); err != nil {
		return nil, err
	}
	return server, nil
}

// awaitCrashPoint waits for an armed crash point to fire. The traffic reaches every crash point by itself
// except the one in a trim, so for that one it asks for a trim.
func (s *testbed) awaitCrashPoint(ctx context.Context, server *stack.Server, point string, fired func() bool) error {
	if point == crashpoint.BeforeTrim {
		stream := s.anyStream()
		go func() { _, _ = server.Client().Trim(ctx, stream) }() // The server is meant to stop in it.
	}
	return harness.Until(ctx, point, fired)
}

// freezeUntilEvicted freezes a server just before it commits, and requires another to take over its tables.
func freezeUntilEvicted(ctx context.Context, s *testbed) error {
	server, err := s.freezeAnyServerAt(ctx, crashpoint.BeforeCommit)
	if err != nil {
		return err
	}
	err = takeOver(ctx, s.nextServer(server), traffic.Streams...)
	return errors.Join(err, server.Thaw())
}

// freezeInsideInsert is freezeUntilEvicted for a server that has sent only part of an insert. The database then
// sees a statement in progress rather than an idle transaction.
func freezeInsideInsert(ctx context.Context, s *testbed) error {
	held, err := s.Proxy.BreakAt(stack.InsideInsert).Wait(ctx)
	if err != nil {
		return err
	}
	defer held.Release()
	server := s.Servers[held.Listener]
	if err := server.Freeze(); err != nil {
		return err
	}
	if err := s.AwaitStalledInsert(ctx); err != nil {
		return err
	}
	err = takeOver(ctx, s.nextServer(server), traffic.Streams...)
	return errors.Join(err, server.Thaw())
}

func (s *testbed) nextServer(server *stack.Server) *stack.Server {
	return s.Servers[(slices.Index(s.Servers, server)+1)%len(s.Servers)]
}

// takeOver has a server update tables whose lock a frozen one may hold.
func takeOver(ctx context.Context, server *stack.Server, tables ...string) error {
	ctx, cancel := context.WithTimeout(ctx, takeoverBound)
	defer cancel()
	for _, table := range tables {
		if _, err := server.Client().Update(ctx, table, client.UpdateOptions{}); err != nil {
			return fmt.Errorf("take %s over from a frozen server: %w", table, err)
		}
	}
	return nil
}
