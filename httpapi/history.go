package httpapi

import (
	"math"
	"slices"
	"strconv"

	"mergeq/client"
	"mergeq/database"
)

// The number of events in a page of history.
const (
	defaultEvents = 100
	maxEvents     = 1000
)

// eventKinds lists the kinds of event in a history. A test holds it to openapi.yaml.
var eventKinds = []string{"update", "fill", "seek", "gap", "pause", "resume", "retry", "discard"}

func (a *API) listHistory(c *call) error {
	wanted := database.HistoryQuery{
		Kinds:  c.query.kinds(),
		Before: c.query.number("cursor", 0, 1, math.MaxInt64),
		Limit:  int(c.query.number("limit", defaultEvents, 1, maxEvents)),
	}
	stream, err := c.streamOrWithdrawn()
	if err != nil {
		return err
	}
	page, err := a.Service.Inspect.History(c.ctx, stream, wanted)
	if err != nil {
		return err
	}
	history := client.History{Updates: page.Events}
	if page.Next != 0 {
		history.Next = new(strconv.FormatInt(page.Next, 10))
	}
	return c.ok(history)
}

// kinds returns the kinds of event that are asked for, each once, or nil for all.
func (q *query) kinds() []string {
	kinds := slices.Compact(slices.Sorted(slices.Values(q.values["kind"])))
	for _, kind := range kinds {
		if !slices.Contains(eventKinds, kind) {
			q.refuse("kind must be one of %q", eventKinds)
		}
	}
	return kinds
}
