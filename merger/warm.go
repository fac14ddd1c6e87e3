package merger

import "mergeq/table"

// WarmKeys reads what Row will need for up to table.WarmSize keys.
func (b *Batch) WarmKeys(keys []string) {
	var hashes [table.WarmSize]uint64
	var rows [table.WarmSize]*Row
	for i, key := range keys {
		hashes[i] = b.index.hash(key)
	}
	for i := range keys {
		rows[i] = b.index.at(hashes[i]).row
	}
	for _, row := range rows[:len(keys)] {
		if row != nil {
			b.warmth += int(row.Key[0])
		}
	}
}

// WarmRows is for each turn of a loop over rows, and now and then reads the values of those ahead.
func (b *Batch) WarmRows(rows []*Row, next int) {
	if next%table.WarmSize != 0 {
		return
	}
	var values [table.WarmSize]table.Row
	rows = rows[next:min(next+table.WarmSize, len(rows))]
	for i, row := range rows {
		values[i] = row.Values
	}
	b.warmth += table.Warm(values[:len(rows)])
}
