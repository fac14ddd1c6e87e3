package main

import (
	"context"
	"errors"
	"strings"

	"mergeq/test/chaos/stack"
	"mergeq/test/chaos/traffic"
)

// These faults run a second deployment against the stack's back ends, as an operator might by mistake.
var (
	secondOnCluster = []fault{
		{"second deployment, new database", 2, secondOnNewDatabase},
		{"second deployment, copied database", 1, secondOnCopiedPostgres},
	}
	secondOnEmbedded = []fault{
		{"second deployment, new queue", 2, secondOnNewQueue},
		{"second deployment, copied database", 1, secondOnCopiedSQLite},
	}
)

func secondOnNewDatabase(ctx context.Context, s *scene) error {
	second, err := s.SecondOnSQLite()
	if err != nil {
		return err
	}
	return errors.Join(s.startRefused(ctx, second), second.Close())
}

func secondOnNewQueue(ctx context.Context, s *scene) error {
	second, err := s.SecondOnOwnQueue()
	if err != nil {
		return err
	}
	return errors.Join(s.startRefused(ctx, second), second.Close())
}

// secondOnCopiedSQLite kills the owner first, since an embedded queue serves one process.
func secondOnCopiedSQLite(ctx context.Context, s *scene) error {
	second, err := s.SecondOnSQLiteCopy(ctx)
	if err != nil {
		return err
	}
	s.Servers[0].Kill()
	return errors.Join(s.startRefused(ctx, second), second.Close())
}

// secondOnCopiedPostgres starts the second server before its database. It then cannot be refused
// at its start, and runs beside the owner with the owner's own copy of the catalog.
func secondOnCopiedPostgres(ctx context.Context, s *scene) (err error) {
	if err := s.AwaitCatalogCopy(ctx, traffic.Tables[len(traffic.Tables)-1]); err != nil {
		return err
	}
	second, err := s.SecondOnPostgresCopy(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, second.Close()) }()
	if err := second.Start(ctx); err != nil {
		return err
	}
	_ = s.traffic.Intrude(ctx, second.API) // The audit judges it.
	if err := second.Postgres.Start(ctx); err != nil {
		return err
	}
	err = stack.Until(ctx, "the second deployment's refusal", func() bool {
		answer := s.traffic.Intrude(ctx, second.API)
		return answer == nil || strings.Contains(answer.Error(), stack.Refusal)
	})
	if err != nil {
		return err
	}
	second.Kill()
	return s.startRefused(ctx, second)
}

// startRefused expects a deployment not to start. If it does, it is put to work, and the audit fails.
func (s *scene) startRefused(ctx context.Context, second *stack.Second) error {
	running, err := second.TryStart(ctx)
	if !running {
		return err
	}
	_ = s.traffic.Intrude(ctx, second.API) // The audit judges it.
	return errors.New("the second deployment was allowed to start")
}
