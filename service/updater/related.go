package updater

import (
	"context"
	"fmt"
	"slices"

	"mergeq/service/apply"
	"mergeq/service/catalog"
)

// related returns the other declared tables that foreign keys tie to one, however indirectly.
func (u *Updater) related(ctx context.Context, name string) ([]*catalog.Table, error) {
	first, err := u.Catalog.Get(ctx, name)
	if err == nil {
		err = u.Catalog.Refresh(ctx)
	}
	if err != nil {
		return nil, err
	}
	group, all := []*catalog.Table{first}, u.Catalog.All()
	for i := 0; i < len(group); i++ {
		neighbours, err := u.DB.Related(ctx, group[i].Shape)
		if err != nil {
			return nil, err
		}
		for _, t := range all {
			if slices.Contains(neighbours, t.Shape.SQL) && !slices.Contains(catalog.Names(group), t.Name) {
				group = append(group, t)
			}
		}
	}
	return group[1:], nil
}

// settle finishes a run that is blocked by a foreign key. It takes turns with the related
// tables for as long as any moves. A write can only be waiting for an earlier one, so
// when none moves, the earliest blocked write is waiting in vain and may be rejected.
func (u *Updater) settle(ctx context.Context, first *run) error {
	related, err := u.related(ctx, first.name)
	if err != nil {
		return err
	}
	var group []*run
	for _, t := range related {
		group = append(group, u.newRun(t.Name, Options{}))
	}
	failures := map[*run]error{}
	defer func() {
		for _, r := range group[:len(related)] {
			if r.ends != nil || failures[r] != nil {
				_, _ = u.conclude(r, failures[r]) // No one is waiting for these reports.
			}
		}
	}()
	for group = append(group, first); first.blocked != nil; {
		moved := false
		for _, r := range group {
			if r.ends != nil && r.blocked == nil {
				continue
			}
			before := r.report.Records
			if failures[r] = r.advance(ctx); failures[r] != nil {
				return fmt.Errorf("update %s, which a foreign key involves: %w", r.name, failures[r])
			}
			moved = moved || r.report.Records > before
		}
		if !moved {
			giveUpEarliest(group)
		}
	}
	return nil
}

func giveUpEarliest(group []*run) {
	blocked := slices.DeleteFunc(slices.Clone(group), func(r *run) bool { return r.blocked == nil })
	slices.SortFunc(blocked, func(a, b *run) int { return a.blocked.Time.Compare(b.blocked.Time) })
	switch len(blocked) {
	case 0:
	case 1:
		blocked[0].orphans = apply.Forever
	default:
		blocked[0].orphans = blocked[1].blocked.Time
	}
}
