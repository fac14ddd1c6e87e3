package updater

import (
	"context"

	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/table"
	"mergeq/target"
)

// Pending returns the row with a key as it will be once its queued writes are applied,
// paused ones too, or none. It changes nothing.
func (u *Updater) Pending(ctx context.Context, t *catalog.Table, parts []string) (final *table.Table, rows []table.Row, err error) {
	r := u.newRun(t.Name, Options{DryRun: true})
	if _, r.key, err = t.ParseKey(parts); err != nil {
		return nil, nil, fault.New(fault.InvalidParameter, "key: %w", err)
	}
	r.inspect = func(ctx context.Context, tx *target.Tx, t *catalog.Table) error {
		key, _, err := t.ParseKey(parts)
		if err == nil {
			final = t.Table
			rows, err = tx.Find(ctx, t.Table, key)
		}
		return err
	}
	err = r.drain(ctx)
	return final, rows, err
}
