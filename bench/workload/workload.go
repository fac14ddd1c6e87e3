// Package workload makes seeded streams of writes, and knows the table that each must leave.
//
// A Shape (shape.go) is a list of Columns (column.go), and a Workload says how many writes there are and which keys
// they go to. Each value is derived from the write's number, so Verify (verify.go) can work out the final rows
// without keeping the writes, and without mergeq's own merge rules.
//
// Events (events.go) are the writes of a stream. They are kept in memory, and each table that they feed
// (rollup.go) is verified by grouping them.
package workload

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"strings"
)

const (
	// absent is the value of a column that a write leaves out, or that is null.
	absent = math.MinInt64
	// checkedValue is the index of the value that a Checked shape constrains.
	checkedValue = 1
	// badValue outweighs any sum, so no merging can hide it from the constraint.
	badValue = -1 << 45
)

// A Workload is a stream of writes to one table. Equal workloads give equal bytes.
type Workload struct {
	Shape
	Table  string
	Writes int
	Seed   uint64
	// Racing is for writes sent on several connections, whose order no one
	// knows. It gives a last column one value a key, so any order leaves the same table.
	Racing bool
	// BadEvery, if set, makes one write in so many break a Checked shape's constraint.
	BadEvery int

	keySpace int
	keyOf    func(write int) int
}

// Hot returns writes whose keys follow Zipf's law.
func Hot(shape Shape, writes, keys int) Workload {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.01, 1, uint64(keys-1))
	drawn := make([]uint32, writes)
	for i := range drawn {
		drawn[i] = uint32(zipf.Uint64())
	}
	w := Distinct(shape, writes)
	w.keySpace = keys
	w.keyOf = func(write int) int { return int(drawn[write]) }
	return w
}

// Distinct returns writes that each have their own key.
func Distinct(shape Shape, writes int) Workload {
	return Workload{
		Shape: shape, Table: "page_stats", Writes: writes,
		keySpace: writes, keyOf: func(write int) int { return write },
	}
}

// First returns the workload cut to at most n writes.
func (w Workload) First(n int) Workload {
	w.Writes = min(n, w.Writes)
	return w
}

// Copies returns n workloads like this one, each with its own table and values.
func (w Workload) Copies(n int) []Workload {
	copies := make([]Workload, n)
	for i := range copies {
		copies[i] = w
		copies[i].Table = fmt.Sprint(w.Table, "_", i)
		copies[i].Seed = w.Seed + uint64(i)
	}
	return copies
}

// HottestKey returns the text key that most writes of a hot workload go to.
func (w Workload) HottestKey() string { return w.keyText(0) }

func (w Workload) keyText(key int) string {
	return strings.Trim(string(w.Key[0].format(nil, int64(key))), `"`)
}

// Partition returns a partition for the write that depends only on its key.
func (w Workload) Partition(write int) int { return w.keyOf(write) % w.Partitions }

// Bad counts the writes that must end as rejects.
func (w Workload) Bad() (count int) {
	for write := range w.Writes {
		if w.isBad(write) {
			count++
		}
	}
	return count
}

// Batches yields the writes as NDJSON, size at a time, each batch with the
// number of its first write. The caller may keep the bytes.
func (w Workload) Batches(size int) iter.Seq2[int, []byte] { return w.BatchesFrom(0, size) }

// BatchesFrom is Batches without the writes before start.
func (w Workload) BatchesFrom(start, size int) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		values := make([]int64, len(w.Values))
		capacity := 0
		for first := start; first < w.Writes; first += size {
			batch := make([]byte, 0, capacity)
			for write := first; write < min(first+size, w.Writes); write++ {
				w.draw(write, values)
				batch = append(w.appendRow(batch, w.keyOf(write), values), '\n')
			}
			capacity = max(capacity, len(batch))
			if !yield(first, batch) {
				return
			}
		}
	}
}

func (w Workload) isBad(write int) bool { return w.BadEvery > 0 && write%w.BadEvery == w.BadEvery/2 }

// draw fills values with what the write carries.
func (w Workload) draw(write int, values []int64) {
	for i := range w.Values {
		column := &w.Values[i]
		source := write
		if w.Racing && column.Merge == "last" {
			source = w.keyOf(write)
		}
		values[i] = column.draw(w.random(source, i))
		if w.Sparsity > 0 && w.random(write, len(values)+i)%w.Sparsity != 0 {
			values[i] = absent
		}
	}
	if w.isBad(write) {
		values[checkedValue] = badValue
	}
}

func (w Workload) random(write, stream int) uint64 {
	return rand.NewPCG(w.Seed<<16+uint64(stream), uint64(write)).Uint64()
}

func (s Shape) appendRow(out []byte, key int, values []int64) []byte {
	start := len(out)
	for _, column := range s.Key {
		out = column.format(appendName(out, column.Name), int64(key))
	}
	for i, column := range s.Values {
		if values[i] != absent {
			out = column.format(appendName(out, column.Name), values[i])
		}
	}
	return enclose(out, start)
}

func appendName(out []byte, name string) []byte {
	return append(append(append(out, `,"`...), name...), `":`...)
}

// enclose makes an object of the fields from start on, in place of their leading comma.
func enclose(out []byte, start int) []byte {
	out[start] = '{'
	return append(out, '}')
}
