package database

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARangeOfOutcomesEndsAfterTheWriteThatFillsThePage(t *testing.T) {
	const half = RejectPageBytes / 2
	at := func(offset int64, size int) Outcome { return Outcome{Place: Place{Offset: offset}, size: size} }
	for name, c := range map[string]struct {
		outcomes []Outcome
		wantEnd  int64
	}{
		"all fit":                        {[]Outcome{at(1, half), at(2, half-1), at(3, half)}, 9},
		"two fill the page":              {[]Outcome{at(1, half), at(2, half), at(3, 0), at(4, 0)}, 3},
		"the first is too large":         {[]Outcome{at(1, 3*half), at(5, 1)}, 5},
		"one place is never split":       {[]Outcome{at(1, 2*half), at(1, 1), at(2, 1)}, 2},
		"the range is never made longer": {[]Outcome{at(1, 2*half), at(12, 1)}, 9},
	} {
		limited := limitToPageBytes(PlaceRange{To: Place{Offset: 9}}, c.outcomes)
		assert.Equal(t, PlaceRange{To: Place{Offset: c.wantEnd}}, limited, name)
	}
}
