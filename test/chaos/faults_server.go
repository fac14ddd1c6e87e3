package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"mergeq/internal/crashpoint"
	"mergeq/test/chaos/stack"
	"mergeq/test/chaos/traffic"
)

// takeoverBound is how long a frozen server may hold up the others: 15 s to count as frozen,
// up to 5 s until a waiter looks, and the rest for the backlog on a busy machine.
const takeoverBound = 90 * time.Second

func (s *scene) anyServer() *stack.Server { return s.Servers[s.random.IntN(len(s.Servers))] }
func (s *scene) anyTable() string         { return traffic.Tables[s.random.IntN(len(traffic.Tables))] }

// linger lets the traffic run on for a while.
func (s *scene) linger(ctx context.Context) error {
	return stack.Sleep(ctx, time.Duration(100+s.random.IntN(1500))*time.Millisecond)
}

func kill(ctx context.Context, s *scene) error {
	err := s.linger(ctx)
	s.anyServer().Kill()
	return err
}

func killAt(point string) func(context.Context, *scene) error {
	return func(ctx context.Context, s *scene) error {
		server := s.anyServer()
		if err := server.KillAt(point); err != nil {
			return err
		}
		return s.reach(ctx, server, point, func() bool { return !server.Alive() })
	}
}

func freeze(ctx context.Context, s *scene) error {
	server := s.anyServer()
	return errors.Join(server.Freeze(), s.linger(ctx), s.linger(ctx), server.Thaw())
}

func freezeAt(point string) func(context.Context, *scene) error {
	return func(ctx context.Context, s *scene) error {
		server, err := s.freezeAt(ctx, point)
		return errors.Join(err, s.linger(ctx), server.Thaw())
	}
}

func (s *scene) freezeAt(ctx context.Context, point string) (*stack.Server, error) {
	server := s.anyServer()
	if err := server.FreezeAt(point); err != nil {
		return server, err
	}
	return server, s.reach(ctx, server, point, server.Frozen)
}

// reach waits for an armed crash point to fire. The traffic comes to all of them but the one in a trim.
func (s *scene) reach(ctx context.Context, server *stack.Server, point string, fired func() bool) error {
	if point == crashpoint.BeforeTrim {
		path := "/v1/tables/" + s.anyTable() + "/trim"
		go func() { _ = server.Call(ctx, http.MethodPost, path, nil, nil) }() // The server is meant to stop in it.
	}
	return stack.Until(ctx, point, fired)
}

func freezeUntilEvicted(ctx context.Context, s *scene) error {
	server, err := s.freezeAt(ctx, crashpoint.BeforeCommit)
	if err != nil {
		return err
	}
	return errors.Join(takeOver(ctx, s.after(server), traffic.Tables...), server.Thaw())
}

func freezeInsideCopy(ctx context.Context, s *scene) error {
	catch, err := s.Wire.Arm(stack.InsideCopy).Wait(ctx)
	if err != nil {
		return err
	}
	defer catch.Release()
	server := s.Servers[catch.Server]
	if err := errors.Join(server.Freeze(), s.Postgres.AwaitStalledCopy(ctx)); err != nil {
		return err
	}
	return errors.Join(takeOver(ctx, s.after(server), traffic.Tables...), server.Thaw())
}

func (s *scene) after(server *stack.Server) *stack.Server {
	return s.Servers[(slices.Index(s.Servers, server)+1)%len(s.Servers)]
}

// takeOver has a server update tables whose lock a frozen one may hold.
func takeOver(ctx context.Context, server *stack.Server, tables ...string) error {
	ctx, cancel := context.WithTimeout(ctx, takeoverBound)
	defer cancel()
	for _, table := range tables {
		if _, err := server.Update(ctx, table); err != nil {
			return fmt.Errorf("take %s over from a frozen server: %w", table, err)
		}
	}
	return nil
}
