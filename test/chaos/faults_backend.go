package main

import (
	"context"
	"errors"

	"mergeq/test/chaos/stack"
	"mergeq/test/chaos/traffic"
)

// killLeader requires the other two brokers to carry on alone.
func killLeader(ctx context.Context, s *scene) error {
	leader, err := s.Leader(ctx, s.anyTable())
	if err != nil {
		return err
	}
	leader.Kill()
	return s.traffic.AwaitService(ctx)
}

func killBrokers(_ context.Context, s *scene) error {
	s.Kafka.Kill()
	return nil
}

func wipeRedis(ctx context.Context, s *scene) error { return s.Redis.Wipe(ctx) }

// killRedis requires writes and updates to carry on without it.
func killRedis(ctx context.Context, s *scene) error {
	s.Redis.Kill()
	return s.traffic.AwaitService(ctx)
}

func rollBackRedis(ctx context.Context, s *scene) error {
	snapshot, err := s.Redis.Snapshot(ctx)
	if err != nil {
		return err
	}
	return errors.Join(s.traffic.AwaitService(ctx), s.Redis.RollBack(ctx, snapshot))
}

func crashPostgres(ctx context.Context, s *scene) error {
	s.Postgres.Crash()
	return s.linger(ctx)
}

func cutAt(moment stack.Moment) func(context.Context, *scene) error {
	return func(ctx context.Context, s *scene) error {
		catch, err := s.Wire.Arm(moment).Wait(ctx)
		if err == nil {
			catch.Cut()
		}
		return err
	}
}

// restoreBackup loses committed updates, and leaves Redis ahead of the database.
func restoreBackup(ctx context.Context, s *scene) error {
	if err := s.Postgres.Backup(ctx); err != nil {
		return err
	}
	return errors.Join(s.traffic.AwaitService(ctx), s.linger(ctx), s.Postgres.Restore(ctx))
}

// restartInOutage requires every server, the restarted one too, to take writes without the database.
func restartInOutage(ctx context.Context, s *scene) error {
	if err := s.AwaitCatalogCopy(ctx, traffic.Tables[len(traffic.Tables)-1]); err != nil {
		return err
	}
	s.Postgres.Crash()
	if err := s.anyServer().Restart(ctx); err != nil {
		return err
	}
	return s.traffic.AwaitIntake(ctx)
}

func fillDisk(ctx context.Context, s *scene) error {
	return errors.Join(s.fillUntilRefusal(ctx), s.linger(ctx), s.Disk.Free())
}

func killOnFullDisk(ctx context.Context, s *scene) error {
	err := s.fillUntilRefusal(ctx)
	s.Servers[0].Kill()
	return errors.Join(err, s.Disk.Free())
}

// fillUntilRefusal keeps taking the room that the server makes by trimming.
func (s *scene) fillUntilRefusal(ctx context.Context) error {
	before := s.traffic.DiskFull.Load()
	return stack.Until(ctx, "a disk_full answer", func() bool {
		return s.Disk.Fill() == nil && s.traffic.DiskFull.Load() > before
	})
}
