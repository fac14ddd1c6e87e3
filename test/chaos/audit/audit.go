package audit

import "slices"

// Check adds to the verdict what a table's rows show of its history.
func (v *Verdict) Check(history *History, rows map[int64]Row) {
	c := checker{Verdict: v, landed: map[*Request]bool{}, absent: map[*Request]bool{}}
	byKey := history.byKey()
	for key, row := range rows {
		if byKey[key] == nil {
			v.violate(Invented, "row %d has no writes, yet holds %v", key, row.IDs)
		}
	}
	for key, writes := range byKey {
		c.checkRow(key, rows[key], writes)
	}
	for _, r := range history.Requests {
		v.Writes[r.Outcome] += r.Count
		if history.Partitions == 1 && c.landed[r] && c.absent[r] {
			v.violate(Torn, "only part of the request that starts with write %d landed", r.First)
		}
	}
}

type checker struct {
	*Verdict
	// landed and absent hold the requests of unknown outcome that have a write which is in the rows, and one which
	// is missing from them. A request in both was torn.
	landed, absent map[*Request]bool
}

func (c checker) checkRow(key int64, row Row, writes []sentWrite) {
	present := c.identify(row, writes)
	deletes := slices.DeleteFunc(slices.Clone(writes), func(s sentWrite) bool { return s.Outcome == Refused || !WriteOf(s.id).Delete })
	for i, s := range present {
		c.checkPresent(key, s, present[:i], deletes)
	}
	for _, s := range writes {
		if !WriteOf(s.id).Delete && !slices.Contains(present, s) {
			c.checkAbsent(key, s, present, deletes)
		}
	}
}

// identify returns the writes that a row lists, in its order, and checks its sum against them.
func (c checker) identify(row Row, writes []sentWrite) (present []sentWrite) {
	var sum int64
	for _, id := range row.IDs {
		sum += WriteOf(id).Amount
		i := slices.IndexFunc(writes, func(s sentWrite) bool { return s.id == id })
		switch {
		case i < 0 || WriteOf(id).Delete:
			c.violate(Invented, "row %d holds write %d, which was not sent to it", row.Key, id)
		case slices.Contains(present, writes[i]):
			c.violate(Repeated, "row %d holds write %d more than once", row.Key, id)
		default:
			present = append(present, writes[i])
		}
	}
	if sum != row.Sum {
		c.violate(WrongSum, "row %d has the sum %d, but its writes add up to %d", row.Key, row.Sum, sum)
	}
	return present
}

// checkPresent checks that a write may be in its row: it was not refused, is in order, and was not deleted since.
func (c checker) checkPresent(key int64, s sentWrite, earlier, deletes []sentWrite) {
	switch s.Outcome {
	case Refused:
		c.violate(RefusedLanded, "row %d holds write %d, which was refused", key, s.id)
	case Unknown:
		c.UnknownLanded++
		c.landed[s.Request] = true
	}
	if i := slices.IndexFunc(earlier, s.precedes); i >= 0 {
		c.violate(Reordered, "row %d holds write %d after write %d", key, s.id, earlier[i].id)
	}
	for _, d := range deletes {
		if d.Outcome == Acknowledged && s.precedes(d) {
			c.violate(Lost, "row %d holds write %d, in spite of delete %d", key, s.id, d.id)
		}
	}
}

// checkAbsent checks that a write may be missing from its row: it was not acknowledged, or a delete removed it.
func (c checker) checkAbsent(key int64, s sentWrite, present, deletes []sentWrite) {
	// A delete explains the absence if it can have come after s, and before all that is present.
	erases := func(d sentWrite) bool {
		return !d.precedes(s) && !slices.ContainsFunc(present, func(p sentWrite) bool { return p.precedes(d) || p.precedes(s) })
	}
	erased := slices.ContainsFunc(deletes, erases)
	switch {
	case s.Outcome == Acknowledged && erased:
		c.Erased++
	case s.Outcome == Acknowledged:
		c.violate(Lost, "row %d lacks write %d, which was acknowledged at %s", key, s.id, s.Answered.Format("15:04:05.000"))
	case s.Outcome == Unknown && !erased:
		c.absent[s.Request] = true
	}
}
