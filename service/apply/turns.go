package apply

// In a step of a replay the tables take turns: each loads, folds and stores its part of the step's writes before the
// next one begins. So each sees what the others, their triggers and their cascades have done. One savepoint covers all
// the turns, and whatever one table refuses undoes the step in all of them.
//
// Memory: the rows of one table's turn.

import (
	"cmp"
	"context"
	"errors"

	"mergeq/database"
	"mergeq/table"
)

// A turnTaker stores steps of writes in a destination's tables.
type turnTaker struct {
	destination
	// conflicts holds the pairs of tables whose writes must stay in order.
	conflicts []conflict
	// matching is reused for the writes of a turn.
	matching []*write
}

// A conflict is two tables, as indexes in the router. One deletes and the other does not, so if a
// write to one were applied before an earlier write to the other, a cascade might change the result.
type conflict struct{ first, second int }

// A tableRefusal is a refusal with the table whose turn it was, as an index in the router.
type tableRefusal struct {
	*database.Refusal
	index int
}

func (r *tableRefusal) Unwrap() error { return r.Refusal }

func newTurnTaker(d destination) turnTaker {
	t := turnTaker{destination: d}
	for i, first := range d.tables {
		for _, second := range d.tables[i+1:] {
			if deletes(d.router.Tables[first]) != deletes(d.router.Tables[second]) {
				t.conflicts = append(t.conflicts, conflict{first: first, second: second})
			}
		}
	}
	return t
}

// deletes reports whether the writes to a table of a shared stream are deletes.
func deletes(t *table.Table) bool { return t.Ops[0] == table.Delete }

// stepLength returns how many of the first writes can share a step, which is at least one. The step ends
// before a write to one table of a conflict that follows a write to the other.
func (t *turnTaker) stepLength(writes []*write) int {
	if len(t.conflicts) == 0 {
		return len(writes)
	}
	// written holds the tables that the earlier writes go to.
	written := make([]bool, len(t.router.Tables))
	for n, w := range writes {
		for _, c := range t.conflicts {
			if (written[c.first] && w.Writes[c.second].Matched()) || (written[c.second] && w.Writes[c.first].Matched()) {
				return n
			}
		}
		for _, index := range t.tables {
			if w.Writes[index].Matched() {
				written[index] = true
			}
		}
	}
	return len(writes)
}

// storeStep applies some writes under a savepoint. Their counts and rejects are kept only if that succeeds.
// A refusal is a *tableRefusal.
func (t *turnTaker) storeStep(ctx context.Context, writes []*write) error {
	if len(t.tables) == 1 {
		return t.takeTurn(ctx, t.tables[0], writes, t.outcome)
	}
	for _, w := range writes {
		w.hadEffect = false // A step that was undone may have set it.
	}
	var step outcome
	if err := t.db.try(ctx, func() error { return t.takeTurns(ctx, writes, &step) }); err != nil {
		return err
	}
	// Each table has counted the writes that it ignored, but a write is ignored only if all of them did.
	step.counts.Ignored = 0
	for _, w := range writes {
		if !w.hadEffect {
			step.counts.Ignored++
		}
	}
	t.outcome.include(&step)
	return nil
}

// takeTurns gives each table its turn. One that breaks a foreign key tries again after
// the others, for as long as any of those succeeds, since its parents may be among their rows.
func (t *turnTaker) takeTurns(ctx context.Context, writes []*write, step *outcome) error {
	for waiting := t.tables; len(waiting) > 0; {
		var blocked []int
		var blockedErr error
		for _, index := range waiting {
			err := t.takeTurn(ctx, index, writes, step)
			if refusal, ok := errors.AsType[*tableRefusal](err); ok && refusal.Fault == database.ForeignKey {
				blocked = append(blocked, index)
				blockedErr = cmp.Or(blockedErr, err)
			} else if err != nil {
				return err
			}
		}
		if len(blocked) == len(waiting) {
			return blockedErr
		}
		waiting = blocked
	}
	return nil
}

// takeTurn stores one table's part of some writes under a savepoint, and on success adds what became of them to step.
func (t *turnTaker) takeTurn(ctx context.Context, index int, writes []*write, step *outcome) error {
	t.matching = appendMatching(t.matching[:0], writes, index)
	if len(t.matching) == 0 {
		return nil
	}
	turn := t.destination
	turn.outcome = new(outcome)
	turn.reserve = func(rowBytes int) error { return t.reserve(rowBytes + turn.outcome.rejectBytes) }
	buffer := newRowBuffer(turn, index)

	addAndFlush := func() error {
		if err := addAll(ctx, buffer, t.budget, t.matching); err != nil {
			return err
		}
		if len(t.tables) > 1 && len(turn.outcome.rejects) > 0 {
			// The other tables may have taken the write already, so it is narrowed down as the database's refusals are.
			refusal := &database.Refusal{Fault: database.OwnValues, Reason: turn.outcome.rejects[0].Error}
			return &tableRefusal{Refusal: refusal, index: index}
		}
		return buffer.flush(ctx)
	}
	err := t.db.try(ctx, func() error {
		err := addAndFlush()
		if len(t.matching) == 1 && errors.Is(err, database.ErrMismatch) {
			return nil // A PostgreSQL rewrite rule has done with the write what it would do with any statement.
		}
		return err
	})
	if err != nil {
		return t.withTable(err, index)
	}
	step.include(turn.outcome)
	return nil
}

// withTable turns a refusal of the database's into a *tableRefusal, and returns any other error as it is.
func (t *turnTaker) withTable(err error, index int) error {
	refusal, refused := errors.AsType[*database.Refusal](err)
	if _, hasTable := errors.AsType[*tableRefusal](err); hasTable || !refused {
		return err
	}
	reason := reasonIn(t.router.Tables[index], refusal.Reason)
	return &tableRefusal{Refusal: &database.Refusal{Fault: refusal.Fault, Reason: reason}, index: index}
}
