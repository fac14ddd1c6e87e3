package audit

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckEvents(t *testing.T) {
	// Events 0 to 3 are acknowledged, though 2 and 3 were refused once. Event 4 is unknown, and 5 is refused.
	h := &History{Requests: []*Request{
		{First: 0, Count: 2, Outcome: Acknowledged},
		{First: 1, Count: 3, Outcome: Acknowledged},
		{First: 3, Count: 2, Outcome: Unknown},
		{First: 2, Count: 4, Outcome: Refused},
	}}
	acknowledged := []int64{0, 1, 2, 3}
	for name, c := range map[string]struct {
		log  []int64
		want error
	}{
		"an unknown event is missing":      {acknowledged, nil},
		"an unknown event counts":          {append(slices.Clone(acknowledged), 4), nil},
		"an unknown event counts twice":    {append(slices.Clone(acknowledged), 4, 4), Repeated},
		"a copy counts":                    {append(slices.Clone(acknowledged), 1), Repeated},
		"a refused event counts":           {append(slices.Clone(acknowledged), 5), RefusedLanded},
		"an event was never sent":          {append(slices.Clone(acknowledged), 6), Invented},
		"an acknowledged event is missing": {acknowledged[:3], Lost},
	} {
		t.Run(name, func(t *testing.T) {
			rows := map[int64]Row{}
			for _, id := range c.log {
				w := WriteOf(id)
				rows[w.Key] = Row{w.Key, rows[w.Key].Sum + w.Amount, append(rows[w.Key].IDs, id)}
			}
			var verdict Verdict
			verdict.CheckEvents(h, rows)
			require.ErrorIs(t, verdict.Err(1), c.want)
		})
	}
}

func TestCheckEventsCatchesAWrongRow(t *testing.T) {
	h := &History{Requests: []*Request{{First: 0, Count: 1, Outcome: Acknowledged}}}
	w := WriteOf(0)
	for want, row := range map[Violation]Row{
		WrongSum: {Key: w.Key, Sum: 2 * w.Amount, IDs: []int64{0}},
		Invented: {Key: w.Key + 1, Sum: w.Amount, IDs: []int64{0}},
	} {
		var verdict Verdict
		verdict.CheckEvents(h, map[int64]Row{row.Key: row})
		require.ErrorIs(t, verdict.Err(1), want)
	}
}
