package merging_test

import (
	"math"
	"math/big"
	"math/rand/v2"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

var randomColumns = []struct {
	name  string
	value func(*rand.Rand) any
}{
	{"last", randomText}, {"kept", randomText}, {"oldest", randomText}, {"hi", randomText}, {"log", randomItems}, {"tags", randomItems},
	{"n", func(r *rand.Rand) any { return big.NewInt(pick(r, 1, -7, r.Int64N(1000), math.MaxInt64/3*2)) }},
	{"f", func(r *rand.Rand) any { return r.Float64() }},
	{"lo", func(r *rand.Rand) any { return r.IntN(40) - 10 }},
	{"doc", func(r *rand.Rand) any { return randomPatch(r, 3) }},
	{"tally", func(r *rand.Rand) any { return map[string]int{pick(r, "a", "b", "c"): r.IntN(9) - 4} }},
}

func randomText(r *rand.Rand) any {
	return pick(r, "", "a", "B", "é", `"`, "😀") + pick(r, "", "1", "2")
}

func randomItems(r *rand.Rand) any {
	items := make([]int, r.IntN(4))
	for i := range items {
		items[i] = r.IntN(12)
	}
	return items
}

func randomPatch(r *rand.Rand, depth int) any {
	if depth == 0 || r.IntN(6) == 0 {
		return pick[any](r, r.IntN(9), "text", []any{nil}, false)
	}
	patch := object{}
	for range r.IntN(3) {
		patch[pick(r, "a", "b", "c")] = pick(r, nil, randomPatch(r, depth-1), randomPatch(r, depth-1))
	}
	return patch
}

// randomWrite returns a write whose versions are around clock, so that some are late.
func randomWrite(r *rand.Rand, clock int) object {
	write := object{"k": r.IntN(8), "v": clock + r.IntN(8)}
	if r.IntN(80) == 0 {
		write["k"] = refusedKey
	}
	if r.IntN(2) == 0 {
		write["$op"] = pick(r, "merge", "update", "insert", "set", "delete")
	}
	if r.IntN(3) == 0 {
		write["place"], write["placed"] = pick(r, nil, randomText(r)), clock+r.IntN(8)
	}
	for _, column := range randomColumns {
		switch r.IntN(10) {
		case 0:
			write[column.name] = nil
		case 1, 2, 3, 4:
			write[column.name] = column.value(r)
		}
	}
	return write
}
