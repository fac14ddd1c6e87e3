package main

import (
	"context"

	"mergeq/test/chaos/stack"
	"mergeq/test/chaos/traffic"
	"mergeq/test/harness"
)

// killLeader requires the other two brokers to carry on alone.
func killLeader(ctx context.Context, s *testbed) error {
	leader, err := s.Leader(ctx, s.anyStream())
	if err != nil {
		return err
	}
	leader.Kill()
	return s.traffic.AwaitService(ctx)
}

func killBrokers(_ context.Context, s *testbed) error {
	s.Kafka.Kill()
	return nil
}

func wipeRedis(ctx context.Context, s *testbed) error { return s.Redis.Wipe(ctx) }

// killRedis requires writes and updates to carry on without it.
func killRedis(ctx context.Context, s *testbed) error {
	s.Redis.Kill()
	return s.traffic.AwaitService(ctx)
}

// rollBackRedis returns Redis to the state that it had before some writes and updates.
func rollBackRedis(ctx context.Context, s *testbed) error {
	snapshot, err := s.Redis.Snapshot(ctx)
	if err != nil {
		return err
	}
	if err := s.traffic.AwaitService(ctx); err != nil {
		return err
	}
	return s.Redis.RollBack(ctx, snapshot)
}

func crashDatabase(ctx context.Context, s *testbed) error {
	s.DatabaseServer.Crash()
	return s.waitAWhile(ctx)
}

func shutDownDatabase(ctx context.Context, s *testbed) error { return s.DatabaseServer.ShutDown(ctx) }

// cutAt returns a fault that cuts the next database connection to reach the marker.
func cutAt(marker stack.Marker) func(context.Context, *testbed) error {
	return func(ctx context.Context, s *testbed) error {
		held, err := s.Proxy.BreakAt(marker).Wait(ctx)
		if err != nil {
			return err
		}
		held.Cut()
		return nil
	}
}

// restoreBackup loses committed updates, and leaves Redis ahead of the database.
func restoreBackup(ctx context.Context, s *testbed) error {
	if err := s.DatabaseServer.Backup(ctx); err != nil {
		return err
	}
	if err := s.traffic.AwaitService(ctx); err != nil {
		return err
	}
	if err := s.waitAWhile(ctx); err != nil {
		return err
	}
	return s.DatabaseServer.Restore(ctx)
}

// restartInOutage requires every server, the restarted one too, to take writes without the database.
func restartInOutage(ctx context.Context, s *testbed) error {
	if err := s.AwaitCatalogCopy(ctx, traffic.Tables[len(traffic.Tables)-1]); err != nil {
		return err
	}
	s.DatabaseServer.Crash()
	if err := s.anyServer().Restart(ctx); err != nil {
		return err
	}
	return s.traffic.AwaitIntake(ctx)
}

func fillDisk(ctx context.Context, s *testbed) error {
	if err := s.fillUntilRefusal(ctx); err != nil {
		return err
	}
	if err := s.waitAWhile(ctx); err != nil {
		return err
	}
	return s.Disk.Free()
}

func killOnFullDisk(ctx context.Context, s *testbed) error {
	if err := s.fillUntilRefusal(ctx); err != nil {
		return err
	}
	s.Servers[0].Kill()
	return s.Disk.Free()
}

// fillUntilRefusal fills the disk until a write is refused. It has to fill it repeatedly, because the server frees
// space by trimming.
func (s *testbed) fillUntilRefusal(ctx context.Context) error {
	before := s.traffic.DiskFull.Load()
	return harness.Until(ctx, "a disk_full answer", func() bool {
		return s.Disk.Fill() == nil && s.traffic.DiskFull.Load() > before
	})
}
