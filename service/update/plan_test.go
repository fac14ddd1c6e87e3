package update

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDivideFairly(t *testing.T) {
	for name, c := range map[string]struct {
		total        int64
		turn         int
		wanted, want []int64
	}{
		"enough for all":                    {total: 100, wanted: []int64{3, 0, 5}, want: []int64{3, 0, 5}},
		"what one leaves goes to the rest":  {total: 9, wanted: []int64{1, 50, 50}, want: []int64{1, 4, 4}},
		"the remainder follows the turn":    {total: 4, turn: 1, wanted: []int64{9, 9, 9}, want: []int64{1, 2, 1}},
		"so does a total below their count": {total: 1, turn: 5, wanted: []int64{9, 9, 9}, want: []int64{0, 0, 1}},
	} {
		assert.Equal(t, c.want, divideFairly(c.total, c.wanted, c.turn), name)
	}
}
