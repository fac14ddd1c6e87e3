package audit

import (
	"fmt"
	"time"
)

// The stream of events, and the tables that it feeds. The rows of EventLists are Rows.
const (
	EventStream = "events"
	EventLists  = "event_lists"
	EventTotals = "event_totals"
)

// EventTables are the definitions of those tables. EventTotals divides each row of EventLists in two.
var EventTables = map[string]string{
	EventLists: `{"stream": "events", "key": ["key"], "columns": [
		{"name": "key", "type": "int", "from": "data.key"},
		{"name": "sum", "type": "int", "from": "data.amount", "merge": "sum"},
		{"name": "ids", "type": "json", "from": "data.ids", "merge": "append"}]}`,
	EventTotals: `{"stream": "events", "key": ["key", "half"], "columns": [
		{"name": "key", "type": "int", "from": "data.key"},
		{"name": "half", "type": "int", "from": "data.half"},
		{"name": "sum", "type": "int", "from": "data.amount", "merge": "sum"}]}`,
}

// DisagreementQuery counts the keys whose sums differ between the two tables. It is one statement, and so sees one snapshot.
const DisagreementQuery = `SELECT count(*) FROM (
	SELECT "key" FROM (SELECT "key", "sum" AS amount FROM event_lists UNION ALL SELECT "key", -"sum" FROM event_totals) AS amounts
	GROUP BY "key" HAVING sum(amount) <> 0) AS differences`

// StreamDefinition declares the stream for a history of events.
func (h *History) StreamDefinition(retention time.Duration) string {
	return fmt.Sprintf(`{"id": "id", "partitions": %d, "partition_by": "data.key", "keep_applied": %[2]q, "dedup_window": %[2]q}`,
		h.Partitions, retention)
}

// Events returns the writes as events with ids, in NDJSON. None of them is a delete.
func (r *Request) Events() (body []byte) {
	for id := r.First; id < r.First+r.Count; id++ {
		w := WriteOf(id)
		body = fmt.Appendf(body, `{"id":%d,"data":{"key":%d,"half":%d,"amount":%d,"ids":[%[1]d]}}`+"\n", id, w.Key, id%2, w.Amount)
	}
	return body
}

// CheckEvents is Check for a history of events, whose requests overlap. An event's outcome is the highest of its
// requests'. If that is acknowledged it must count exactly once, if unknown at most once, and otherwise never.
func (v *Verdict) CheckEvents(history *History, rows map[int64]Row) {
	outcomes := history.eventOutcomes()
	counted := make([]bool, len(outcomes))
	for _, row := range rows {
		v.checkEventRow(row, outcomes, counted)
	}
	for id, outcome := range outcomes {
		if outcome == Acknowledged && !counted[id] {
			v.violate(Lost, "event %d was acknowledged, and is in no row", id)
		}
	}
	for _, r := range history.Requests {
		v.Writes[r.Outcome] += r.Count
		v.Copies += r.Count
	}
	v.Copies -= int64(len(outcomes))
}

// eventOutcomes is indexed by id.
func (h *History) eventOutcomes() (outcomes []Outcome) {
	for _, r := range h.Requests {
		for int64(len(outcomes)) < r.First+r.Count {
			outcomes = append(outcomes, Refused)
		}
		for id := r.First; id < r.First+r.Count; id++ {
			outcomes[id] = max(outcomes[id], r.Outcome)
		}
	}
	return outcomes
}

// checkEventRow checks that each event in a row may be there, and marks it as counted.
func (v *Verdict) checkEventRow(row Row, outcomes []Outcome, counted []bool) {
	var sum int64
	for _, id := range row.IDs {
		sum += WriteOf(id).Amount
		if id < 0 || id >= int64(len(outcomes)) || WriteOf(id).Key != row.Key {
			v.violate(Invented, "row %d holds event %d, which was not sent to it", row.Key, id)
			continue
		}
		switch {
		case counted[id]:
			v.violate(Repeated, "row %d holds event %d more than once", row.Key, id)
		case outcomes[id] == Refused:
			v.violate(RefusedLanded, "row %d holds event %d, which was refused", row.Key, id)
		case outcomes[id] == Unknown:
			v.UnknownLanded++
		}
		counted[id] = true
	}
	if sum != row.Sum {
		v.violate(WrongSum, "row %d has the sum %d, but its events add up to %d", row.Key, row.Sum, sum)
	}
}
