package table

import (
	"fmt"
	"math/rand/v2"
	"slices"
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
