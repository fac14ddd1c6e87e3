package apply

import (
	"maps"
	"slices"

	"mergeq/database"
)

// producers finds the records that a queue stored twice. See queue.Record.Sequence.
type producers struct {
	// from is where each partition started, and known holds the partitions that have had a record since.
	from  []database.PartitionCheckpoint
	known map[int][]database.Producer
	// before is what the last call of judge replaced in known.
	before map[int][]database.Producer
}

func newProducers(from []database.PartitionCheckpoint) producers {
	return producers{from: from, known: map[int][]database.Producer{}, before: map[int][]database.Producer{}}
}

// of returns a partition's producers, as of the records judged so far.
func (s *producers) of(partition int) []database.Producer {
	known, ok := s.known[partition]
	if !ok && s.from != nil {
		return s.from[partition].Producers
	}
	return known
}

// judge marks each record whose number has come before as a duplicate.
func (s *producers) judge(records []*record) {
	clear(s.before)
	for _, r := range records {
		if r.Sequence == 0 || r.applied > 0 {
			continue
		}
		if _, saved := s.before[r.Partition]; !saved {
			s.before[r.Partition] = s.of(r.Partition)
			s.known[r.Partition] = slices.Clone(s.before[r.Partition])
		}
		known := s.known[r.Partition]
		i := slices.IndexFunc(known, func(p database.Producer) bool { return p.ID == r.Producer })
		if i < 0 {
			i = len(known)
			known = append(known, database.Producer{ID: r.Producer})
			s.known[r.Partition] = known
		}
		if !admit(&known[i], r.Sequence) {
			r.verdict, r.memoID = database.Duplicate, ""
		}
		known[i].At = r.Time
	}
}

// retract undoes the last call of judge for all but its first records.
func (s *producers) retract(kept []*record) {
	maps.Copy(s.known, s.before)
	s.judge(kept)
}

// maxHoles is how many runs of missing numbers are remembered. Each is a failed append, or one that is late.
const maxHoles = 16

// admit notes a sequence number, and reports whether it is new. It leaves the holes of other copies of sender alone.
func admit(sender *database.Producer, sequence uint64) bool {
	if highest := sender.Highest; sequence > highest {
		if sender.Highest = sequence; sequence > highest+1 {
			kept := sender.Holes[max(len(sender.Holes)-maxHoles+1, 0):]
			sender.Holes = slices.Concat(kept, []database.Hole{{From: highest + 1, To: sequence}})
		}
		return true
	}
	i := slices.IndexFunc(sender.Holes, func(h database.Hole) bool { return h.From <= sequence && sequence < h.To })
	if i < 0 {
		return false
	}
	around := []database.Hole{{From: sender.Holes[i].From, To: sequence}, {From: sequence + 1, To: sender.Holes[i].To}}
	around = slices.DeleteFunc(around, func(h database.Hole) bool { return h.From == h.To })
	sender.Holes = slices.Concat(sender.Holes[:i], around, sender.Holes[i+1:])
	return true
}
