package inspect

import (
	"context"

	"mergeq/service/mempool"
)

// Pending returns the row with a key as it will be once its queued writes are applied.
func (s *Service) Pending(ctx context.Context, name string, key []string, _ *mempool.Reservation) (page Page, err error) {
	t, err := s.Updater.Catalog.Fresh(ctx, name)
	if err != nil {
		return page, err
	}
	page.Table, page.Rows, err = s.Updater.Pending(ctx, t, key)
	return page, err
}
