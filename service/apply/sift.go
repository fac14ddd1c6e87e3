package apply

// Sift and Fold are Run in two halves, for a reader that keeps writes in memory between them. Sift decodes and
// deduplicates, which does not depend on any row. Fold merges what Sift gave, as often as the reader needs.

import (
	"context"
	"iter"
	"time"

	"mergeq/queue"
	"mergeq/service/dedup"
	"mergeq/table"
)

// A Sifted is one table's part of a write that is valid and no duplicate.
type Sifted struct {
	table.Write
	// Router is the one that the write was read under, and Table is an index in its Tables.
	Router *table.Router
	Table  int
	At     Position
	// Appended is the time by which the write meets or makes a tombstone. It is zero if that is unknown.
	Appended time.Time
}

// Sift passes the writes that a job would fold to visit, a chunk at a time. They are valid until visit returns. Ids and
// idempotency keys are claimed in the caller's session, which can be used for the next job too.
//
// On success only Result.Last is set. After an error only Result.Attempted is, and if that is 0, the session is
// unchanged and visit was not called.
func Sift(ctx context.Context, collator Collator, claims *dedup.Session, job Job, visit func([]Sifted) error) (Result, error) {
	ctx, clock := newClock(ctx, Budget{})
	defer clock.stop()
	p := newPass(Database{}, &job, clock, mergeWrites)
	p.dedup.session = claims
	chunks := startDecoding(ctx, &job, clock)
	defer chunks.stop()

	var sifted []Sifted
	for {
		c, err := chunks.next(ctx, time.Time{})
		if err != nil {
			return Result{Attempted: p.attempted}, err
		}
		if c == nil {
			return Result{Last: p.result().Last}, nil
		}
		if err := collateChunk(ctx, collator, &job, c); err != nil {
			return Result{Attempted: p.attempted}, err
		}
		if err := job.reserve(c.workingBytes()); err != nil {
			return Result{Attempted: p.attempted}, err
		}
		p.attempted += len(c.writes)
		if err := p.dedup.claim(ctx, c); err != nil {
			return Result{Attempted: p.attempted}, err
		}
		sifted = appendSifted(sifted[:0], &job, c)
		if err := visit(sifted); err != nil {
			return Result{Attempted: p.attempted}, err
		}
		p.notePositions(c, len(c.writes))
	}
}

func appendSifted(sifted []Sifted, job *Job, c *chunk) []Sifted {
	for i := range c.writes {
		w := &c.writes[i]
		if !w.isToFold() {
			continue
		}
		for index := range w.Writes {
			if w.Writes[index].Matched() {
				sifted = append(sifted, Sifted{
					Write: w.Writes[index], Router: c.router, Table: index, At: job.positionOf(w), Appended: appendTime(w),
				})
			}
		}
	}
	return sifted
}

// Fold merges sifted writes onto their rows, and stores those. The writes of a portion share their Router and Table,
// and need to stay valid only until the next. Of the job, Fold uses the Budget and the Memory. It keeps no reject.
func Fold(ctx context.Context, db Database, job Job, portions iter.Seq[[]Sifted]) error {
	var buffer *rowBuffer
	var writes unsifter
	for portion := range portions {
		router, index := portion[0].Router, portion[0].Table
		if buffer == nil || buffer.router != router || buffer.index != index {
			if err := flushIfAny(ctx, buffer); err != nil {
				return err
			}
			buffer = newRowBuffer(destination{router: router, db: db, budget: job.Budget, reserve: job.reserve, outcome: new(outcome)}, index)
		}
		if err := addAll(ctx, buffer, job.Budget, writes.of(portion)); err != nil {
			return err
		}
		buffer.outcome.takeRejects()
	}
	return flushIfAny(ctx, buffer)
}

func flushIfAny(ctx context.Context, buffer *rowBuffer) error {
	if buffer == nil {
		return nil
	}
	return buffer.flush(ctx)
}

// An unsifter gives sifted writes the form that the fold stage takes, in memory that it reuses.
type unsifter struct {
	writes []*write
}

// of returns the writes of a portion, which are valid until the next call.
func (u *unsifter) of(portion []Sifted) []*write {
	for len(u.writes) < len(portion) {
		u.writes = append(u.writes, &write{record: new(record)})
	}
	for i := range portion {
		s, w := &portion[i], u.writes[i]
		if len(w.Writes) != len(s.Router.Tables) {
			w.Writes = make([]table.Write, len(s.Router.Tables))
		}
		w.Writes[s.Table] = s.Write
		w.record.Record = queue.Record{Time: s.Appended}
	}
	return u.writes[:len(portion)]
}
