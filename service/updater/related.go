package updater

import (
	"context"
	"slices"

	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/position"
	"mergeq/target"
)

type respectWindowsKey struct{}

// RespectWindows marks the work done under a context as unable to override the windows of
// other tables. It is for automatic updates, and for callers who may reach only some tables.
// A write that may be waiting for such a table's records then stays queued until its window opens.
func RespectWindows(ctx context.Context) context.Context {
	if respectsWindows(ctx) {
		return ctx // A tail is authorized again for each record.
	}
	return context.WithValue(ctx, respectWindowsKey{}, true)
}

func respectsWindows(ctx context.Context) bool { return ctx.Value(respectWindowsKey{}) != nil }

// A family is the tables that foreign keys tie to one, however indirectly. That one is first.
// A withdrawn table belongs to it only while it has records left.
type family struct {
	tables []*catalog.Table
	// targets holds each table's name in the database, and links the foreign keys between those.
	targets map[string]string
	links   map[target.Link]bool
}

func (u *Updater) findFamily(ctx context.Context, name string) (*family, error) {
	first, err := u.Catalog.GetQueue(ctx, name)
	if err == nil {
		err = u.Catalog.Refresh(ctx)
	}
	if err != nil {
		return nil, err
	}
	f := &family{targets: map[string]string{}, links: map[target.Link]bool{}}
	f.add(first)
	known := u.Catalog.AllQueues()
	for i := 0; i < len(f.tables); i++ {
		links, err := u.DB.Links(ctx, f.tables[i].Shape)
		if err != nil {
			return nil, err
		}
		for _, link := range links {
			f.follow(link, known)
		}
	}
	others := slices.DeleteFunc(f.tables[1:], func(t *catalog.Table) bool { return t.Withdrawn && !u.hasBacklog(ctx, t) })
	f.tables = f.tables[:1+len(others)]
	return f, nil
}

// hasBacklog reports whether a table is known to have records that are not applied.
func (u *Updater) hasBacklog(ctx context.Context, t *catalog.Table) bool {
	entry, err := u.DB.Entry(ctx, t.Name)
	if err != nil {
		return false
	}
	log, err := position.Describe(ctx, u.Queue, t.Topic)
	return err == nil && log.Depth(&entry.Checkpoint) > 0
}

func (f *family) follow(link target.Link, known []*catalog.Table) {
	f.links[link] = true
	for _, t := range known {
		if f.targets[t.Name] == "" && (t.Shape.SQL == link.Child || t.Shape.SQL == link.Parent) {
			f.add(t)
		}
	}
}

func (f *family) add(t *catalog.Table) {
	f.tables, f.targets[t.Name] = append(f.tables, t), t.Shape.SQL
}

// isolated reports whether no queued write can free a blocked one: the family has one table,
// and that has no foreign key to itself.
func (f *family) isolated() bool {
	own := f.tables[0].Shape.SQL
	return len(f.tables) == 1 && !f.links[target.Link{Child: own, Parent: own}]
}

// learnFamily sets the run's family, unless it has it.
func (r *run) learnFamily(ctx context.Context) (err error) {
	if r.family == nil {
		r.family, err = r.findFamily(ctx, r.name)
	}
	return err
}

// related returns the other tables of a table's family.
func (u *Updater) related(ctx context.Context, name string) ([]*catalog.Table, error) {
	f, err := u.findFamily(ctx, name)
	if err != nil {
		return nil, err
	}
	return f.tables[1:], nil
}

// settle finishes a run that is blocked by a foreign key. It takes turns with the related
// tables for as long as any moves, and when none does, lets one reject its blocked write.
func (u *Updater) settle(ctx context.Context, first *run) error {
	f := first.family
	var others []*run
	for _, t := range f.tables[1:] {
		others = append(others, u.newRun(t.Name, Options{inWindowsOnly: first.options.respectWindows}))
	}
	failed, err := f.takeTurns(ctx, first, append(slices.Clone(others), first))
	for _, r := range others {
		// No one is waiting for these reports.
		if r == failed {
			_, _ = u.conclude(r, err)
		} else if r.ends != nil {
			_, _ = u.conclude(r, nil)
		}
	}
	if err == nil || failed == first {
		return err
	}
	// The other table's error can name its columns, and this one's is shown to tokens that are limited to it.
	return fault.New(fault.Of(err).Code, "%s, which a foreign key involves, cannot be updated: see the last_error of its depth", failed.name)
}

func (f *family) takeTurns(ctx context.Context, first *run, runs []*run) (failed *run, err error) {
	for first.blocked != nil {
		moved := false
		for _, r := range runs {
			if r.ends != nil && r.blocked == nil {
				continue
			}
			before := r.report.Writes
			if err := r.advance(ctx); err != nil {
				return r, err
			}
			moved = moved || r.report.Writes > before
		}
		if moved {
			continue
		}
		if slices.ContainsFunc(runs, func(r *run) bool { return r.report.deferred }) {
			break // What the blocked writes need may be among the records that wait for a window.
		}
		f.giveUp(slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return r.blocked == nil }))
	}
	return nil, nil
}

// giveUp lets one blocked run reject a write: one that none of the others can help. If they
// all wait for each other it is the earliest, since a write mostly waits for an earlier one.
func (f *family) giveUp(blocked []*run) {
	slices.SortFunc(blocked, func(a, b *run) int { return a.blocked.Time.Compare(b.blocked.Time) })
	helpless := slices.IndexFunc(blocked, func(r *run) bool {
		return !slices.ContainsFunc(blocked, func(other *run) bool { return other != r && f.canHelp(other, r) })
	})
	switch {
	case len(blocked) == 0:
	case len(blocked) == 1:
		blocked[0].orphans = apply.Forever
	case helpless > 0:
		blocked[helpless].orphans = blocked[helpless].blocked.Time
	default:
		blocked[0].orphans = blocked[1].blocked.Time
	}
}

// canHelp reports whether a run's writes could free the write that blocks another.
func (f *family) canHelp(helper, r *run) bool {
	if r.blocked.Deletes {
		return f.links[target.Link{Child: f.targets[helper.name], Parent: f.targets[r.name]}]
	}
	return f.links[target.Link{Child: f.targets[r.name], Parent: f.targets[helper.name]}]
}
