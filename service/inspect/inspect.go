// Package inspect answers the questions that change nothing.
package inspect

import (
	"context"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"mergeq/service/catalog"
	"mergeq/service/updater"
	"mergeq/target"
)

// A Service is safe for concurrent use.
type Service struct {
	Updater *updater.Updater
	// ages holds an age for each partition that has had a backlog.
	ages sync.Map
}

// History returns a table's latest updates, seeks and other events, newest first.
func (s *Service) History(ctx context.Context, t *catalog.Table, limit int) ([]jsontext.Value, error) {
	return s.Updater.DB.History(ctx, t.Name, limit)
}

// A Reject is a write that was set aside.
type Reject = target.Reject

// Rejects returns a page of the rejects after an ID, and whether more follow.
func (s *Service) Rejects(ctx context.Context, t *catalog.Table, after int64, limit int) (page []Reject, more bool, err error) {
	page, err = s.Updater.DB.Rejects(ctx, t.Name, after, limit)
	if len(page) == 0 {
		return nil, false, err
	}
	next, err := s.Updater.DB.Rejects(ctx, t.Name, page[len(page)-1].ID, 1)
	return page, len(next) > 0, err
}
