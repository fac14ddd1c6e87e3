package inspect

import "mergeq/database"

// places holds a place for each partition. A partition that it lacks counts as being at offset 0.
type places []database.Place

func placesOf(cp *database.Checkpoint) places {
	all := make(places, len(cp.Partitions))
	for p := range all {
		all[p] = cp.Partitions[p].Place()
	}
	return all
}

func (all places) in(partition int) database.Place {
	if partition >= len(all) {
		return database.Place{}
	}
	return all[partition]
}

// passed reports whether the write at a place is before its partition's.
func (all places) passed(partition int, at database.Place) bool { return at.Before(all.in(partition)) }

// reach reports whether no partition is behind its place in other.
func (all places) reach(other places) bool {
	for p, at := range other {
		if all.in(p).Before(at) {
			return false
		}
	}
	return true
}

// recordsPast returns how many records all is ahead of other. Partitions that are behind count as 0.
func (all places) recordsPast(other places) (records int64) {
	for p, at := range all {
		records += max(at.Offset-other.in(p).Offset, 0)
	}
	return records
}
