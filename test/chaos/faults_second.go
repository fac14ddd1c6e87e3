package main

import (
	"context"
	"errors"
	"strings"

	"mergeq/test/chaos/stack"
	"mergeq/test/chaos/traffic"
	"mergeq/test/harness"
)

// These faults run a second deployment against the stack's back ends, as an operator might by mistake.
var (
	secondOnCluster = []fault{
		{name: "second deployment, new database", weight: 2, inject: secondOnNewDatabase},
		{name: "second deployment, copied database", weight: 1, inject: secondOnCopiedDatabase},
	}
	secondOnEmbedded = []fault{
		{name: "second deployment, new queue", weight: 2, inject: secondOnNewQueue},
		{name: "second deployment, copied database", weight: 1, inject: secondOnCopiedSQLite},
	}
)

func secondOnNewDatabase(ctx context.Context, s *testbed) error {
	second, err := s.SecondOnSQLite()
	if err != nil {
		return err
	}
	return errors.Join(s.startRefused(ctx, second), second.Close())
}

func secondOnNewQueue(ctx context.Context, s *testbed) error {
	second, err := s.SecondOnOwnQueue()
	if err != nil {
		return err
	}
	return errors.Join(s.startRefused(ctx, second), second.Close())
}

// secondOnCopiedSQLite kills the owner first, since an embedded queue serves one process.
func secondOnCopiedSQLite(ctx context.Context, s *testbed) error {
	second, err := s.SecondOnSQLiteCopy(ctx)
	if err != nil {
		return err
	}
	s.Servers[0].Kill()
	return errors.Join(s.startRefused(ctx, second), second.Close())
}

// secondOnCopiedDatabase starts the second server before its database. It then cannot be refused
// at its start, and runs beside the owner with the owner's own copy of the catalog.
func secondOnCopiedDatabase(ctx context.Context, s *testbed) (err error) {
	if err := s.AwaitCatalogCopy(ctx, traffic.Tables[len(traffic.Tables)-1]); err != nil {
		return err
	}
	second, err := s.SecondOnDatabaseCopy(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, second.Close()) }()
	if err := second.Start(ctx); err != nil {
		return err
	}
	_ = s.traffic.Intrude(ctx, second.Client()) // The audit checks what it did.
	if err := second.DatabaseServer.Start(ctx); err != nil {
		return err
	}
	err = harness.Until(ctx, "the second deployment's refusal", func() bool {
		answer := s.traffic.Intrude(ctx, second.Client())
		return answer == nil || strings.Contains(answer.Error(), stack.Refusal)
	})
	if err != nil {
		return err
	}
	second.Kill()
	return s.startRefused(ctx, second)
}

// startRefused expects a deployment not to start. If it does, it is put to work, and the audit fails.
func (s *testbed) startRefused(ctx context.Context, second *stack.Second) error {
	running, err := second.TryStart(ctx)
	if !running {
		return err
	}
	_ = s.traffic.Intrude(ctx, second.Client()) // The audit checks what it did.
	return errors.New("the second deployment was allowed to start")
}
