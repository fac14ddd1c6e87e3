package migrations

import (
	"context"
	"database/sql"
)

// RunFirst applies just the first migrations, as an earlier release would.
func RunFirst(ctx context.Context, db *sql.DB, config Config, count int) error {
	steps, err := load(config)
	if err != nil {
		return err
	}
	return apply(ctx, db, config, steps[:count])
}
