package baseline

import (
	"time"

	"mergeq/bench/workload"
)

// EventSchema makes a table of ids, and the roll-ups that have no sketches.
const EventSchema = `
CREATE TABLE seen (source text, id uuid, PRIMARY KEY (source, id));
CREATE TABLE usage_hourly (customer text, model text, hour timestamptz, calls bigint, input bigint, output bigint,
	PRIMARY KEY (customer, model, hour));
CREATE TABLE usage_monthly (customer text, month date, input bigint, PRIMARY KEY (customer, month))`

// RollUpEvents inserts a batch's ids, and adds the events whose ids were new to both roll-ups. It takes EventArguments.
const RollUpEvents = `
WITH batch AS (
	SELECT DISTINCT ON (id) *
	FROM unnest($1::uuid[], $2::text[], $3::text[], $4::timestamptz[], $5::int[], $6::int[])
		AS event (id, customer, model, time, input, output)
), new_ids AS (
	INSERT INTO seen SELECT 'gw', id FROM batch ON CONFLICT DO NOTHING RETURNING id
), hours AS (
	SELECT customer, model, date_trunc('hour', time, 'UTC') AS hour, count(*) AS calls, sum(input) AS input, sum(output) AS output
	FROM batch JOIN new_ids USING (id) GROUP BY 1, 2, 3
), hourly AS (
	INSERT INTO usage_hourly AS stored SELECT * FROM hours
	ON CONFLICT (customer, model, hour) DO UPDATE SET
		calls = stored.calls + excluded.calls, input = stored.input + excluded.input, output = stored.output + excluded.output
)
INSERT INTO usage_monthly AS stored
SELECT customer, date_trunc('month', hour AT TIME ZONE 'UTC')::date, sum(input) FROM hours GROUP BY 1, 2
ON CONFLICT (customer, month) DO UPDATE SET input = stored.input + excluded.input`

// EventArguments returns a batch as one array for each field.
func EventArguments(batch workload.Events) []any {
	var ids [][16]byte
	var customers, models []string
	var times []time.Time
	var inputs, outputs []int32
	for _, e := range batch {
		ids = append(ids, e.ID)
		customers = append(customers, e.Customer)
		models = append(models, e.Model)
		times = append(times, e.Time)
		inputs = append(inputs, int32(e.Input))
		outputs = append(outputs, int32(e.Output))
	}
	return []any{ids, customers, models, times, inputs, outputs}
}
