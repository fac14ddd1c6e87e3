// Package inspect answers the questions that change nothing.
package inspect

import (
	"context"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"mergeq/service/catalog"
	"mergeq/service/updater"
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
