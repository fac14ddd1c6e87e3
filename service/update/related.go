package update

// A child's write can reach its update before its parent's does, since the two tables have queues of
// their own. So a write that breaks a foreign key is not rejected at once. Its partition stops there,
// and the related tables take turns to update. Only when none can move is the write an orphan.

import (
	"context"
	"slices"

	"mergeq/database"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
)

type respectWindowsKey struct{}

// RespectWindows marks the work done under a context as unable to override the windows of
// other tables. It is for automatic updates, and for callers who may reach only some tables.
// A write that may be waiting for such a table's records then stays queued until its window opens.
func RespectWindows(ctx context.Context) context.Context {
	if respectsWindows(ctx) {
		return ctx // A request that follows the log calls this for each record, and its context must not grow.
	}
	return context.WithValue(ctx, respectWindowsKey{}, true)
}

func respectsWindows(ctx context.Context) bool { return ctx.Value(respectWindowsKey{}) != nil }

// noteBlocked decides what becomes of a record that breaks a foreign key.
func (r *run) noteBlocked(ctx context.Context, blocked *apply.ForeignKeyError) error {
	if r.related == nil {
		related, err := r.u.findRelated(ctx, r.name)
		if err != nil {
			return err
		}
		r.related = related
	}
	if r.related.none() {
		// Stopping each partition in turn would read the backlog again for each, and free no write.
		r.rejectOrphansUntil = apply.RejectAllOrphans
		return nil
	}
	r.stops[blocked.Partition] = blocked.Offset
	if r.blocked == nil || blocked.Time.Before(r.blocked.Time) {
		r.blocked = blocked
	}
	return nil
}

// relatedTables are the declared streams whose tables foreign keys tie to those of one stream, however indirectly.
type relatedTables struct {
	own *catalog.Stream
	// others includes a withdrawn stream only while that has records left.
	others []*catalog.Stream
	// targets maps each stream's name to its tables' names in the database, and links holds the foreign keys between those.
	targets map[string][]string
	links   map[database.Link]bool
}

func (u *Updater) findRelated(ctx context.Context, name string) (*relatedTables, error) {
	own, err := u.catalog.GetOrWithdrawn(ctx, name)
	if err != nil {
		return nil, err
	}
	// The parent may have been declared on another server a moment ago.
	if err := u.catalog.Refresh(ctx); err != nil {
		return nil, err
	}
	known := u.catalog.AllWithWithdrawn()
	related := &relatedTables{own: own, targets: map[string][]string{name: targetsOf(own)}, links: map[database.Link]bool{}}

	// This is a breadth-first search, in which found grows as it is walked.
	found := []*catalog.Stream{own}
	for i := 0; i < len(found); i++ {
		for _, t := range found[i].Tables {
			links, err := u.db.Links(ctx, t.Shape)
			if err != nil {
				return nil, err
			}
			for _, link := range links {
				found = append(found, related.addLink(link, known)...)
			}
		}
	}
	related.others = slices.DeleteFunc(found[1:], func(s *catalog.Stream) bool { return s.Withdrawn && !u.hasBacklog(ctx, s) })
	return related, nil
}

func targetsOf(stream *catalog.Stream) []string {
	targets := make([]string, len(stream.Tables))
	for i, t := range stream.Tables {
		targets[i] = t.Shape.QuotedName
	}
	return targets
}

// addLink notes a foreign key, and returns the streams at either end of it that are new to the search.
func (t *relatedTables) addLink(link database.Link, known []*catalog.Stream) (added []*catalog.Stream) {
	t.links[link] = true
	for _, stream := range known {
		targets := targetsOf(stream)
		_, seen := t.targets[stream.Name]
		if !seen && (slices.Contains(targets, link.Child) || slices.Contains(targets, link.Parent)) {
			t.targets[stream.Name] = targets
			added = append(added, stream)
		}
	}
	return added
}

// hasBacklog reports whether a stream is known to have records that are not applied.
func (u *Updater) hasBacklog(ctx context.Context, stream *catalog.Stream) bool {
	entry, err := u.db.Entry(ctx, stream.Name)
	if err != nil {
		return false
	}
	log, err := checkpoint.Describe(ctx, u.queue, stream.Topic)
	return err == nil && log.Depth(&entry.Checkpoint) > 0
}

// none reports whether no queued write can free a blocked one: there is no other
// stream, and no foreign key has both its ends among this one's tables.
func (t *relatedTables) none() bool {
	own := t.targets[t.own.Name]
	return len(t.others) == 0 && !t.linked(own, own)
}

// linked reports whether any of the children has a foreign key to any of the parents.
func (t *relatedTables) linked(children, parents []string) bool {
	for link := range t.links {
		if slices.Contains(children, link.Child) && slices.Contains(parents, link.Parent) {
			return true
		}
	}
	return false
}

// drainWithRelated finishes a run that a foreign key has blocked, by updating the related tables too.
func (u *Updater) drainWithRelated(ctx context.Context, first *run) error {
	var others []*run
	for _, stream := range first.related.others {
		others = append(others, u.newRun(stream.Name, Options{keepOwnWindows: first.options.keepRelatedWindows}))
	}
	failed, err := takeTurns(ctx, first, others)

	// No one is waiting for the other runs' reports.
	for _, r := range others {
		if r == failed {
			_, _ = u.conclude(ctx, r, err)
		} else if r.hasBegun() {
			_, _ = u.conclude(ctx, r, nil)
		}
	}
	if err == nil || failed == first {
		return err
	}
	// The other table's error can name its columns, and this one's is shown to tokens that are limited to it.
	return fault.New(fault.Of(err).Code,
		"%s, which a foreign key involves, cannot be updated: see the last_error of its depth", failed.name)
}

func (r *run) hasBegun() bool { return r.plan != nil }

// takeTurns drains the runs in rounds, until first is no longer blocked. After a round in which none
// moves, one of them may reject its blocked write. If a run fails, it returns that run and its error.
func takeTurns(ctx context.Context, first *run, others []*run) (failed *run, err error) {
	runs := slices.Concat(others, []*run{first})
	for first.blocked != nil {
		moved := false
		for _, r := range runs {
			if r.hasBegun() && r.blocked == nil {
				continue // It has finished.
			}
			before := r.report.Writes
			if err := r.drainUnblocked(ctx); err != nil {
				return r, err
			}
			if r.report.Writes > before {
				moved = true
			}
		}
		if moved {
			continue
		}
		if slices.ContainsFunc(runs, func(r *run) bool { return r.report.waitsForWindow }) {
			break // What the blocked writes need may be among the records that wait for a window.
		}
		first.related.breakDeadlock(runs)
	}
	return nil, nil
}

// breakDeadlock lets one blocked run reject its orphans: one that none of the others can help. If they
// all wait for each other it is the earliest, since a write mostly waits for an earlier one.
func (t *relatedTables) breakDeadlock(runs []*run) {
	blocked := slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return r.blocked == nil })
	if len(blocked) == 0 {
		return
	}
	if len(blocked) == 1 {
		blocked[0].rejectOrphansUntil = apply.RejectAllOrphans
		return
	}
	slices.SortFunc(blocked, func(a, b *run) int { return a.blocked.Time.Compare(b.blocked.Time) })
	isBeyondHelp := func(r *run) bool {
		return !slices.ContainsFunc(blocked, func(helper *run) bool { return helper != r && t.canHelp(helper, r) })
	}
	// The earliest run, at index 0, is left to the last statement, which lets it reject more writes at once.
	if i := slices.IndexFunc(blocked, isBeyondHelp); i > 0 {
		r := blocked[i]
		r.rejectOrphansUntil = r.blocked.Time
		return
	}
	// The earliest run cannot be waiting for writes that were queued after its own.
	blocked[0].rejectOrphansUntil = blocked[1].blocked.Time
}

// canHelp reports whether a run's writes could free the write that blocks another.
// A delete waits for children to go, and any other write for a parent to come.
func (t *relatedTables) canHelp(helper, r *run) bool {
	blocked := []string{r.blocked.Target}
	if r.blocked.Deletes {
		return t.linked(t.targets[helper.name], blocked)
	}
	return t.linked(blocked, t.targets[helper.name])
}
