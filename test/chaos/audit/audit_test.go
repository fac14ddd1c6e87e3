package audit

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	requests    = 40
	requestSize = 500
	// Two of the requests are not acknowledged.
	refused, unknown = 10, 20
)

// history is requests that were sent one after another.
func history() *History {
	h := &History{Partitions: 1}
	for i := range int64(requests) {
		h.Requests = append(h.Requests, &Request{i * requestSize, requestSize, Acknowledged, time.Unix(2*i, 0), time.Unix(2*i+1, 0)})
	}
	h.Requests[refused].Outcome, h.Requests[unknown].Outcome = Refused, Unknown
	return h
}

// apply is a model of the server: it returns the rows that a log of writes leaves.
func apply(log []int64) map[int64]Row {
	rows := map[int64]Row{}
	for _, id := range log {
		if w := WriteOf(id); w.Delete {
			delete(rows, w.Key)
		} else {
			rows[w.Key] = Row{w.Key, rows[w.Key].Sum + w.Amount, append(rows[w.Key].IDs, id)}
		}
	}
	return rows
}

// span returns the writes of the requests from one up to another.
func span(from, to int64) (ids []int64) {
	for id := from * requestSize; id < to*requestSize; id++ {
		ids = append(ids, id)
	}
	return ids
}

func check(h *History, rows map[int64]Row) *Verdict {
	v := &Verdict{}
	v.Check(h, rows)
	return v
}

func TestAudit(t *testing.T) {
	head, middle, doubtful, tail := span(0, refused), span(refused+1, unknown), span(unknown, unknown+1), span(unknown+1, requests)
	right := slices.Concat(head, middle, doubtful, tail)
	kept := right[slices.IndexFunc(right, func(id int64) bool { return !deletable(WriteOf(id).Key) })]
	for name, c := range map[string]struct {
		log  []int64
		want Violation
	}{
		"unknown request landed":      {log: right},
		"unknown request did not":     {log: slices.Concat(head, middle, tail)},
		"unknown request landed late": {log: slices.Concat(head, middle, tail, doubtful)},

		"one write lost":               {slices.DeleteFunc(slices.Clone(right), func(id int64) bool { return id == kept }), Lost},
		"deletes lost":                 {slices.DeleteFunc(slices.Clone(right), func(id int64) bool { return WriteOf(id).Delete }), Lost},
		"one write repeated":           {append(slices.Clone(right), kept), Repeated},
		"unknown request repeated":     {slices.Concat(head, middle, doubtful, doubtful, tail), Repeated},
		"requests swapped":             {slices.Concat(span(1, 2), span(0, 1), right[2*requestSize:]), Reordered},
		"halves of a request swapped":  {slices.Concat(right[250:500], right[:250], right[500:]), Reordered},
		"refused request landed":       {span(0, requests), RefusedLanded},
		"half of a request landed":     {slices.Concat(head, middle, doubtful[:250], tail), Torn},
		"a write that nobody has sent": {append(slices.Clone(right), 1<<40+2), Invented},
	} {
		t.Run(name, func(t *testing.T) {
			if err := check(history(), apply(c.log)).Err(1); c.want == "" {
				require.NoError(t, err)
			} else {
				require.ErrorIs(t, err, c.want)
			}
		})
	}
}

func TestConcurrentRequestsMayLandInEitherOrder(t *testing.T) {
	h := history()
	h.Requests = h.Requests[:2]
	h.Requests[1].Sent = h.Requests[0].Sent
	require.NoError(t, check(h, apply(slices.Concat(span(1, 2), span(0, 1)))).Err(1))
}

func TestWrongSum(t *testing.T) {
	h, rows := history(), apply(span(0, 1))
	h.Requests = h.Requests[:1]
	row := rows[slices.Min(slices.Collect(maps.Keys(rows)))]
	row.Sum++
	rows[row.Key] = row
	require.ErrorIs(t, check(h, rows).Err(1), WrongSum)
}

func TestTooLittleTraffic(t *testing.T) {
	h := history()
	h.Requests = h.Requests[:1]
	verdict := check(h, apply(span(0, 1)))
	require.NoError(t, verdict.Err(requestSize))
	require.ErrorIs(t, verdict.Err(requestSize+1), ErrTooLittleTraffic)
	require.ErrorIs(t, check(&History{}, nil).Err(0), ErrTooLittleTraffic)
}
