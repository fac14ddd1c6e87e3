package apply

// A Kafka producer can store a record twice after a timeout. So each of mergeq's records carries its producer's ID and
// a sequence number, and the checkpoint keeps, for each producer, the highest number seen and the holes below it.
//
// Memory: at most maxHoles pairs of numbers for each producer in each partition.

import (
	"maps"
	"slices"

	"mergeq/database"
	"mergeq/service/dedup"
)

// sequences finds the records that a queue stored twice. See queue.Record.Sequence.
type sequences struct {
	// from is where each partition started. It belongs to the job's caller, and is never changed.
	from []database.PartitionCheckpoint
	// current holds the producers of each partition that has had a numbered record since.
	current map[int][]database.Producer
	// beforeClaim is what the last call of claim replaced in current.
	beforeClaim map[int][]database.Producer
}

func newSequences(from []database.PartitionCheckpoint) sequences {
	return sequences{from: from, current: map[int][]database.Producer{}, beforeClaim: map[int][]database.Producer{}}
}

// producers returns a partition's producers, as of the records claimed so far.
func (s *sequences) producers(partition int) []database.Producer {
	producers, ok := s.current[partition]
	if !ok && s.from != nil {
		return s.from[partition].Producers
	}
	return producers
}

// claim marks each record whose number has come before as a duplicate.
func (s *sequences) claim(records []*record) {
	clear(s.beforeClaim)
	for _, r := range records {
		if r.Sequence == 0 || r.applied > 0 {
			continue
		}
		producer := s.producerToChange(r)
		producer.At = r.Time
		if !claimSequence(producer, r.Sequence) {
			r.verdict = database.Duplicate
			r.keyHash = dedup.Hash{} // The first copy has dealt with the idempotency key.
		}
	}
}

// producerToChange returns a record's producer, which it adds if need be. Each call of claim
// works on its own copy of a partition's producers, so that it can be undone.
func (s *sequences) producerToChange(r *record) *database.Producer {
	if _, copied := s.beforeClaim[r.Partition]; !copied {
		s.beforeClaim[r.Partition] = s.producers(r.Partition)
		s.current[r.Partition] = slices.Clone(s.beforeClaim[r.Partition])
	}
	producers := s.current[r.Partition]
	for i := range producers {
		if producers[i].ID == r.Producer {
			return &producers[i]
		}
	}
	producers = append(producers, database.Producer{ID: r.Producer})
	s.current[r.Partition] = producers
	return &producers[len(producers)-1]
}

// unclaimAfter undoes the last call of claim, and then claims again for the records that are kept.
func (s *sequences) unclaimAfter(kept []*record) {
	maps.Copy(s.current, s.beforeClaim)
	s.claim(kept)
}

// maxHoles is how many runs of missing numbers are remembered. Each is a failed append, or one that is late.
const maxHoles = 16

// claimSequence notes a sequence number, and reports whether it is new. It replaces
// the producer's list of holes and never edits it, since copies of the producer share that list.
func claimSequence(producer *database.Producer, sequence uint64) bool {
	holes := producer.Holes
	if sequence > producer.Highest {
		if expected := producer.Highest + 1; sequence > expected {
			newest := holes[max(len(holes)-maxHoles+1, 0):]
			producer.Holes = slices.Concat(newest, []database.Hole{{From: expected, To: sequence}})
		}
		producer.Highest = sequence
		return true
	}

	i := slices.IndexFunc(holes, func(h database.Hole) bool { return h.From <= sequence && sequence < h.To })
	if i < 0 {
		return false
	}
	around := []database.Hole{{From: holes[i].From, To: sequence}, {From: sequence + 1, To: holes[i].To}}
	around = slices.DeleteFunc(around, func(h database.Hole) bool { return h.From == h.To })
	producer.Holes = slices.Concat(holes[:i], around, holes[i+1:])
	return true
}
