package demo

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/go-json-experiment/json"

	"mergeq/cli/terminal"
	"mergeq/client"
	"mergeq/internal/ctxtime"
)

const (
	eventStream = "calls"
	eventCount  = 6000
	// Each request has newEvents new events, after resentEvents of the request before it.
	newEvents    = 500
	resentEvents = 150
)

var customers = []string{"acme", "globex"}

// rollUps are the tables that the stream feeds.
var rollUps = []client.Definition{rollUp("calls_hourly", "hour", "timestamp"), rollUp("calls_monthly", "month", "date")}

func rollUp(name, bucket string, periodType client.ColumnType) client.Definition {
	return client.Definition{Name: name, Stream: eventStream, Key: []string{"customer", "period"}, Columns: []client.Column{
		{Name: "customer", Type: "text", From: "subject"},
		{Name: "period", Type: periodType, From: "time", Bucket: bucket},
		{Name: "calls", Type: "int", Merge: "count"},
		{Name: "tokens", Type: "int", From: "data.tokens", Merge: "sum"},
		{Name: "users", Type: "int", From: "data.user", Merge: "distinct"},
	}}
}

type rollUpRow struct {
	Customer string `json:"customer"`
	Period   string `json:"period"`
	Calls    int64  `json:"calls"`
	Tokens   int64  `json:"tokens"`
	Users    int64  `json:"users"`
}

// newEvent returns an event as JSON, and its number of tokens.
func newEvent(r *rand.Rand, id int, at time.Time) (event string, tokens int) {
	tokens = 10 + r.IntN(990)
	event = fmt.Sprintf(`{"id":"e%d","subject":%q,"time":%q,"data":{"user":"u%d","tokens":%d}}`,
		id, customers[skewedIndex(r, len(customers))], at.Format(time.RFC3339), r.IntN(40), tokens)
	return event, tokens
}

func declareRollUps(ctx context.Context, c *client.Client, stream client.StreamDefinition) error {
	stream.ID = []byte(`"id"`)
	text, err := json.Marshal(stream)
	if err != nil {
		return err
	}
	if _, err := c.DeclareStream(ctx, eventStream, text, false); err != nil {
		return err
	}
	for _, definition := range rollUps {
		if err := declare(ctx, c, definition); err != nil {
			return err
		}
	}
	return nil
}

// rollUpEvents sends raw events, many of them twice, and shows that each counts once in both tables.
func (t *tour) rollUpEvents(ctx context.Context) error {
	if err := declareRollUps(ctx, t.client, client.StreamDefinition{}); err != nil {
		return err
	}
	err := t.printStep("PUT /v1/streams/calls", "A stream of raw events, each with an id. It feeds calls_hourly and calls_monthly.")
	if err != nil {
		return err
	}
	tokens, err := t.sendEvents(ctx)
	if err != nil {
		return err
	}
	answer, err := t.client.Update(ctx, eventStream, client.UpdateOptions{})
	if err != nil {
		return err
	}
	err = t.printStep("POST /v1/streams/calls/update", "Dropped %s, and applied the rest to both tables in %.0f ms.",
		terminal.Count(answer.Value.Duplicates, "repeat"), answer.Value.DurationMS)
	if err != nil {
		return err
	}
	for _, definition := range rollUps {
		if err := t.showRollUp(ctx, definition.Name); err != nil {
			return err
		}
	}
	_, err = fmt.Fprintf(t.out, "Without their repeats, the events were %s with %s.\n\n",
		terminal.Count(eventCount, "call"), terminal.Count(tokens, "token"))
	return err
}

// sendEvents sends two hours of events in requests that overlap, as a sender that retries does. It returns their tokens.
func (t *tour) sendEvents(ctx context.Context) (totalTokens int, err error) {
	r := newRand()
	start := time.Date(2027, time.January, 1, 9, 0, 0, 0, time.UTC)
	events := make([]string, eventCount)
	for i := range events {
		var tokens int
		events[i], tokens = newEvent(r, i, start.Add(time.Duration(i)*2*time.Hour/eventCount))
		totalTokens += tokens
	}

	sent := 0
	for first := 0; first < eventCount; first += newEvents {
		var body bytes.Buffer
		for _, event := range events[max(first-resentEvents, 0) : first+newEvents] {
			fmt.Fprintln(&body, event)
			sent++
		}
		if _, err := t.client.Write(ctx, eventStream, body.Bytes(), client.WriteOptions{}); err != nil {
			return 0, err
		}
	}
	return totalTokens, t.printStep("POST /v1/streams/calls/writes", "Queued %s, of which %s came before in other requests:\n  %s",
		terminal.Count(sent, "event"), terminal.Count(sent-eventCount, "event"), events[0])
}

func (t *tour) showRollUp(ctx context.Context, name string) error {
	rows := terminal.Table{{"  customer", "period", "calls", "tokens", "users"}}
	var total rollUpRow
	for row, err := range client.ReadRows[rollUpRow](ctx, t.client, name, client.RowQuery{}) {
		if err != nil {
			return err
		}
		rows.Add("  "+row.Customer, row.Period, row.Calls, row.Tokens, row.Users)
		total.Calls += row.Calls
		total.Tokens += row.Tokens
	}
	if _, err := fmt.Fprintf(t.out, "GET /v1/tables/%s/rows\n", name); err != nil {
		return err
	}
	if err := rows.Print(t.out); err != nil {
		return err
	}
	_, err := fmt.Fprintf(t.out, "  In all, %s with %s.\n\n", terminal.Count(total.Calls, "call"), terminal.Count(total.Tokens, "token"))
	return err
}

// runEvents keeps events flowing to the stream until ctx ends. Each request repeats the last event of the one before.
func runEvents(ctx context.Context, c *client.Client) {
	const perRequest, interval = 50, 200 * time.Millisecond
	r := newRand()
	for first := 0; ctxtime.Sleep(ctx, interval) == nil; first += perRequest {
		var body bytes.Buffer
		for id := first; id <= first+perRequest; id++ {
			event, _ := newEvent(r, id, time.Now().UTC())
			fmt.Fprintln(&body, event)
		}
		_, _ = c.Write(ctx, eventStream, body.Bytes(), client.WriteOptions{}) // As for a flow, a refusal ends nothing.
	}
}
