package table

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSortByKeyOrdersKeysThatDifferLate(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for _, groups := range []int{1, 2, 30} {
		keys := []string{""}
		for range 2000 {
			keys = append(keys, fmt.Sprintf("%d is a long way from %d, and that is from %d", r.IntN(groups), r.IntN(3), r.IntN(500)))
		}
		want := slices.Sorted(slices.Values(keys))
		SortByKey(keys, func(key string) string { return key })
		require.Equal(t, want, keys)
	}
}

func TestSortByKeyOrdersAsBytesDo(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for n := range 200 {
		keys := make([]string, n)
		for i := range keys {
			keys[i] = "shared"[:n%7]
			for range r.IntN(14) {
				keys[i] += []string{"\x00", "a", "\xff"}[r.IntN(3)]
			}
		}
		want := slices.Sorted(slices.Values(keys))
		SortByKey(keys, func(key string) string { return key })
		require.True(t, slices.Equal(want, keys), "%q", keys)
	}
}

// SortByKey is there only to be faster than the standard library on a large batch.
func BenchmarkSortByKey(b *testing.B) {
	type row struct{ key string }
	r := rand.New(rand.NewPCG(3, 3))
	unsorted := make([]*row, 200_000)
	for i := range unsorted {
		unsorted[i] = &row{key: fmt.Sprintf("/pages/%d", r.Uint32())}
	}
	b.Run("SortByKey", func(b *testing.B) {
		for b.Loop() {
			SortByKey(slices.Clone(unsorted), func(r *row) string { return r.key })
		}
	})
	b.Run("SortFunc", func(b *testing.B) {
		for b.Loop() {
			slices.SortFunc(slices.Clone(unsorted), func(x, y *row) int { return strings.Compare(x.key, y.key) })
		}
	})
}
