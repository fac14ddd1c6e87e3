package apply

import (
	"slices"

	"mergeq/target"
)

// senders finds the records that a queue stored twice. See queue.Record.Sequence.
type senders struct {
	known []target.Sender
	index map[senderKey]int
	// before is known as it was before the last call of judge.
	before []target.Sender
}

type senderKey struct {
	partition int
	id        uint64
}

func newSenders(known []target.Sender) senders {
	s := senders{known: slices.Clone(known), index: make(map[senderKey]int, len(known))}
	for i, sender := range known {
		s.index[senderKey{sender.Partition, sender.ID}] = i
	}
	return s
}

// judge marks each record whose number has come before as a duplicate.
func (s *senders) judge(records []*record) {
	s.before = append(s.before[:0], s.known...)
	for _, r := range records {
		if r.Sequence == 0 || r.applied > 0 {
			continue
		}
		key := senderKey{r.Partition, r.Sender}
		i, ok := s.index[key]
		if !ok {
			i, s.known = len(s.known), append(s.known, target.Sender{Partition: r.Partition, ID: r.Sender})
			s.index[key] = i
		}
		if !admit(&s.known[i], r.Sequence) {
			r.verdict, r.memoID = target.Duplicate, ""
		}
		s.known[i].At = r.Time
	}
}

// retract undoes the last call of judge for all but its first records.
func (s *senders) retract(kept []*record) {
	*s = newSenders(s.before)
	s.judge(kept)
}

// maxHoles is how many runs of missing numbers are remembered. Each is a failed append, or one that is late.
const maxHoles = 16

// admit notes a sequence number, and reports whether it is new. It leaves the holes of other copies of sender alone.
func admit(sender *target.Sender, sequence uint64) bool {
	if highest := sender.Highest; sequence > highest {
		if sender.Highest = sequence; sequence > highest+1 {
			kept := sender.Holes[max(len(sender.Holes)-maxHoles+1, 0):]
			sender.Holes = slices.Concat(kept, []target.Hole{{From: highest + 1, To: sequence}})
		}
		return true
	}
	i := slices.IndexFunc(sender.Holes, func(h target.Hole) bool { return h.From <= sequence && sequence < h.To })
	if i < 0 {
		return false
	}
	around := []target.Hole{{From: sender.Holes[i].From, To: sequence}, {From: sequence + 1, To: sender.Holes[i].To}}
	around = slices.DeleteFunc(around, func(h target.Hole) bool { return h.From == h.To })
	sender.Holes = slices.Concat(sender.Holes[:i], around, sender.Holes[i+1:])
	return true
}
