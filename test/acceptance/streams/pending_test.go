package streams_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/test/apptest"
)

func TestAQuotaCheckCountsEachAcknowledgedEventOnce(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		checker, writer := in.Start(), in.Start()
		events := writer.DeclareStream("events", `{"id": ["id"], "partitions": 2, "partition_by": "customer"}`)
		for name, rule := range map[string]string{"used": "sum", "peak": "max"} {
			writer.Declare(name, `{"stream": "events", "key": ["customer"], "columns": [
				{"name": "customer", "type": "text"}, {"name": "tokens", "type": "int", "merge": "`+rule+`"}]}`)
		}
		tokens := func(table, customer string) int64 {
			return checker.Table(table).Get("/rows?pending=true&key=" + customer).Get("rows.0.tokens").Int()
		}

		const perRound = 300
		for round := 1; round <= 6; round++ {
			var body strings.Builder
			for id := max(round-2, 0) * perRound; id < round*perRound; id++ { // Those of the last round come again.
				fmt.Fprintf(&body, `{"id": %d, "customer": "acme", "tokens": 1}`, id)
			}
			fmt.Fprintf(&body, `{"id": %d, "customer": "zenith", "tokens": %[1]d}`, round)
			events.Write(body.String())
			if round%3 == 0 {
				events.Update()
			}
			assert.EqualValues(t, round*perRound, tokens("used", "acme"))
			assert.EqualValues(t, round*(round+1)/2, tokens("used", "zenith"))
			assert.EqualValues(t, round, tokens("peak", "zenith"))
		}
	})
}
