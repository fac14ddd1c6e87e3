package inspect

import (
	"encoding/binary"
	"iter"
	"slices"
	"time"

	"mergeq/database"
	"mergeq/service/apply"
	"mergeq/table"
)

const (
	// rememberedWrites is how many writes a row must have for its folded result to be worth keeping.
	rememberedWrites = 64
	// hotWrites is how many writes a row may gather before it is folded without being asked for.
	hotWrites = 256
	// portionWrites and portionBytes bound the writes that are unpacked at once.
	portionWrites = 64
	portionBytes  = 1 << 20
	// severalPartitions is the partition of a row whose writes are not all in one.
	severalPartitions = -1
)

// rowWrites holds the queued writes of one row, in the order in which they were read.
//
// They are packed into bytes, which take a fraction of the memory of decoded writes and give the collector nothing to
// scan. Each is its partition, offset and index, and the length of its body. The body is its router's number, its
// table's index, its operation and its append time, and then each cell's column, state, number and text.
type rowWrites struct {
	packed []byte
	// folded is the result of the last fold, or nil.
	folded    *foldedRow
	partition int32
	// unfolded counts the writes since the last fold whose result was kept.
	unfolded int32
	// listed is set while the row is among its table's hot rows.
	listed bool
}

// A foldedRow caches the result of folding a row's first writes onto a stored row. Merge rules need not be associative,
// so it is valid only for that same stored row and the same checkpoint.
type foldedRow struct {
	stored, result *pendingStore
	applied        places
	// length is how much of the packed writes it covers.
	length int
}

// bytes estimates the memory of the row, with its entry in a map.
func (r *rowWrites) bytes(key string) int {
	const rowSize, placeSize = 112, 16
	size := rowSize + len(key) + cap(r.packed)
	if f := r.folded; f != nil {
		size += rowSize + f.stored.bytes() + f.result.bytes() + placeSize*len(f.applied)
	}
	return size
}

func (r *rowWrites) add(w *apply.Sifted, router int) {
	if len(r.packed) == 0 {
		r.partition = int32(w.At.Partition)
	} else if r.partition != int32(w.At.Partition) {
		r.partition = severalPartitions
	}
	r.unfolded++

	body := packBody(make([]byte, 0, 256), w, router) // Most fit in this, which stays on the stack.
	header := appendNumbers(make([]byte, 0, 64), int64(w.At.Partition), w.At.Offset, int64(w.At.Index), int64(len(body)))
	r.packed = slices.Grow(r.packed, len(header)+len(body))
	r.packed = append(append(r.packed, header...), body...)
}

func packBody(body []byte, w *apply.Sifted, router int) []byte {
	t := w.Router.Tables[w.Table]
	var appended int64
	if t.VersionColumn != table.None && !w.Appended.IsZero() { // Only tombstones need the time.
		appended = w.Appended.UnixNano()
	}
	body = appendNumbers(body, int64(router), int64(w.Table), int64(slices.Index(packedOps, w.Op)), appended)
	for i := range w.Cells {
		cell := &w.Cells[i]
		body = appendNumbers(body, int64(cell.Column), int64(cell.State), cell.N, int64(len(cell.S)))
		body = append(body, cell.S...)
	}
	return body
}

// packedOps numbers the operations.
var packedOps = []table.Op{table.Merge, table.Update, table.Insert, table.Set, table.Delete}

func appendNumbers(data []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		data = binary.AppendVarint(data, n)
	}
	return data
}

// An unpacker is packed bytes that are still to be read.
type unpacker []byte

func (u *unpacker) number() int64 {
	n, size := binary.Varint(*u)
	*u = (*u)[size:]
	return n
}

// field reads a length, and then so many bytes.
func (u *unpacker) field() unpacker {
	length := u.number()
	field := (*u)[:length]
	*u = (*u)[length:]
	return field
}

// write reads one write, and reports whether it has been applied.
func (u *unpacker) write(applied places) (body unpacker, isApplied bool) {
	partition := int(u.number())
	at := database.Place{Offset: u.number(), Index: int(u.number())}
	return u.field(), applied.passed(partition, at)
}

// body reads the body of a write into w, whose cells it reuses.
func (u *unpacker) body(w *apply.Sifted, routers []*table.Router) {
	w.Router = routers[u.number()]
	w.Table = int(u.number())
	w.Op = packedOps[u.number()]
	w.Appended = time.Time{}
	if appended := u.number(); appended != 0 {
		w.Appended = time.Unix(0, appended)
	}
	w.Cells = w.Cells[:0]
	for len(*u) > 0 {
		column := int(u.number())
		value := table.Value{State: table.State(u.number()), N: u.number(), S: string(u.field())}
		w.Cells = append(w.Cells, table.Cell{Column: column, Value: value})
	}
}

// portions yields, for apply.Fold, the writes from an index in r.packed on that have not been applied.
func (r *rowWrites) portions(start int, applied places, key string, routers []*table.Router) iter.Seq[[]apply.Sifted] {
	return func(yield func([]apply.Sifted) bool) {
		var portion []apply.Sifted
		next := apply.Sifted{}
		size := 0
		for left := unpacker(r.packed[start:]); len(left) > 0; {
			body, isApplied := left.write(applied)
			if isApplied {
				continue
			}
			size += len(body)
			body.body(&next, routers)
			next.Key = key
			isFull := len(portion) == portionWrites || size > portionBytes
			if len(portion) > 0 && (isFull || next.Router != portion[0].Router) {
				if !yield(portion) {
					return
				}
				portion = portion[:0]
				size = 0
			}
			// Append the write by swapping it with the spare element, whose cells the next write then reuses.
			portion = slices.Grow(portion, 1)[:len(portion)+1]
			portion[len(portion)-1], next = next, portion[len(portion)-1]
		}
		if len(portion) > 0 {
			yield(portion)
		}
	}
}

// resume returns a copy of a row to fold onto, and the index in r.packed of the first write that it lacks.
func (r *rowWrites) resume(stored *pendingStore, applied places) (row *pendingStore, start int) {
	if r.wasFoldedAt(applied) && r.folded.stored.equal(stored) {
		return r.folded.result.clone(), r.folded.length
	}
	return stored.clone(), 0
}

// wasFoldedAt reports whether the last fold left out the same writes as a checkpoint has applied.
func (r *rowWrites) wasFoldedAt(applied places) bool {
	switch {
	case r.folded == nil:
		return false
	case r.partition == severalPartitions:
		return slices.Equal(r.folded.applied, applied)
	default:
		return r.folded.applied.in(int(r.partition)) == applied.in(int(r.partition))
	}
}

// remember keeps the result of folding all the writes, unless they are so few that it is cheap to do again.
func (r *rowWrites) remember(stored *pendingStore, applied places, result *pendingStore) {
	if r.folded != nil || r.unfolded >= rememberedWrites {
		r.folded = &foldedRow{stored: stored, result: result.clone(), applied: applied, length: len(r.packed)}
		r.unfolded = 0
	}
}

// dropBefore drops the writes that have been applied.
func (r *rowWrites) dropBefore(applied places) {
	var kept []byte
	var count int32
	for left := unpacker(r.packed); len(left) > 0; {
		write := left
		if _, isApplied := left.write(applied); !isApplied {
			kept = append(kept, write[:len(write)-len(left)]...)
			count++
		}
	}
	if len(kept) < len(r.packed) {
		r.packed = kept
		r.folded = nil
		r.unfolded = count
	}
}
