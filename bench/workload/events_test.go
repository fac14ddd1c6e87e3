package workload_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/bench/workload"
)

// SQLite rolls the events up here, so the expected tables are checked against a second opinion.
const rollUp = `
CREATE TABLE events AS SELECT DISTINCT value->>'id' AS id, value->>'subject' AS customer, value->>'time' AS time,
	value->>'$.data.model' AS model, value->>'$.data.user' AS user, value->>'$.data.ms' AS ms,
	value->>'$.data.usage.input' AS input, value->>'$.data.usage.output' AS output
FROM json_each('[' || replace(rtrim(?, char(10)), char(10), ',') || ']');

CREATE TABLE usage_hourly AS SELECT customer, model, strftime('%Y-%m-%dT%H:00:00Z', time) AS hour,
	count(*) AS calls, sum(input) AS input, sum(output) AS output FROM events GROUP BY 1, 2, 3;

CREATE TABLE usage_monthly AS SELECT customer, date(time, 'start of month') AS month, sum(input) AS input FROM events GROUP BY 1, 2;

CREATE TABLE usage_daily AS SELECT customer, day, count(DISTINCT user) AS users,
	max(ms) FILTER (WHERE rank <= 0.95 * (size - 1)) AS p95_ms
FROM (
	SELECT customer, date(time) AS day, user, ms, row_number() OVER (day ORDER BY ms) - 1 AS rank, count(*) OVER day AS size
	FROM events WINDOW day AS (PARTITION BY customer, date(time))
) GROUP BY 1, 2`

func TestVerifyCatchesAWrongRollUp(t *testing.T) {
	events := workload.NewEvents(500)
	tables := []workload.RollUp{workload.Hourly, workload.Daily, workload.Monthly}
	for damage, complaint := range map[string]string{
		"UPDATE usage_hourly SET calls = calls + 1 WHERE rowid = 3":   "do not give",
		"UPDATE usage_hourly SET output = output + 1 WHERE rowid = 3": "do not give",
		"UPDATE usage_monthly SET input = input + 1 WHERE rowid = 3":  "do not give",
		"UPDATE usage_daily SET users = users + 1 WHERE rowid = 3":    "do not give",
		"UPDATE usage_daily SET p95_ms = p95_ms * 0.98":               "do not give",
		"INSERT INTO usage_monthly VALUES ('stray', '2026-03-01', 0)": "do not give",
		"DELETE FROM usage_daily WHERE rowid <= 2":                    "2 rows are missing",
	} {
		t.Run(damage, func(t *testing.T) {
			db := openSQLite(t)
			_, err := db.ExecContext(t.Context(), rollUp, string(events.JSON()))
			require.NoError(t, err)
			require.NoError(t, events.Verify(t.Context(), db, tables...))

			_, err = db.ExecContext(t.Context(), damage)
			require.NoError(t, err)
			require.ErrorContains(t, events.Verify(t.Context(), db, tables...), complaint)
		})
	}
}
