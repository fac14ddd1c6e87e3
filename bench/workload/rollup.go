package workload

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// A rowKey names a row of any of the tables.
type rowKey struct {
	customer, model string
	period          int64
}

// group returns the first copies of the events, by the row that they belong to.
func (events Events) group(keyOf func(*Event) rowKey) map[rowKey][]*Event {
	groups := map[rowKey][]*Event{}
	for i := range events {
		if e := &events[i]; !e.repeat {
			key := keyOf(e)
			groups[key] = append(groups[key], e)
		}
	}
	return groups
}

// A RollUp is a table that events feed, and what it must hold.
type RollUp struct {
	Table string
	// fields are the key and the columns of its definition, as JSON.
	fields string
	// selected is the SELECT list of the check: the three parts of a rowKey and three numbers, padded with constants.
	selected string
	// keyOf returns the row that an event belongs to.
	keyOf func(*Event) rowKey
	// holds reports whether a row's three numbers are right for its events.
	holds func(group []*Event, numbers [3]float64) bool
}

// Definition returns the body that declares the table, but for its stream.
func (r RollUp) Definition() map[string]any {
	definition := map[string]any{"where": map[string]string{"type": "llm.call"}}
	_ = json.Unmarshal([]byte(r.fields), &definition) // The fields are constants.
	return definition
}

// The roll-ups of the events. Daily is the one with sketches.
var (
	Hourly = RollUp{
		Table: "usage_hourly",
		fields: `{"key": ["customer", "model", "hour"], "columns": [
			{"name": "customer", "type": "text", "from": "subject"},
			{"name": "model", "type": "text", "from": "data.model"},
			{"name": "hour", "type": "timestamp", "from": "time", "bucket": "hour"},
			{"name": "calls", "type": "int", "merge": "count"},
			{"name": "input", "type": "int", "from": "data.usage.input", "merge": "sum"},
			{"name": "output", "type": "int", "from": "data.usage.output", "merge": "sum"}]}`,
		selected: "customer, model, hour, calls, input, output",
		keyOf:    func(e *Event) rowKey { return rowKey{e.Customer, e.Model, e.Time.Truncate(time.Hour).Unix()} },
		holds: func(group []*Event, numbers [3]float64) bool {
			return totals(group) == usage{calls: numbers[0], input: numbers[1], output: numbers[2]}
		},
	}
	// HourlyInIndia has hours that begin at half past those of UTC.
	HourlyInIndia = RollUp{
		Table:    "usage_hourly_in_india",
		fields:   strings.Replace(Hourly.fields, `"bucket": "hour"`, `"bucket": "hour", "time_zone": "Asia/Kolkata"`, 1),
		selected: Hourly.selected,
		keyOf: func(e *Event) rowKey {
			const half = 30 * time.Minute
			return rowKey{e.Customer, e.Model, e.Time.Add(half).Truncate(time.Hour).Add(-half).Unix()}
		},
		holds: Hourly.holds,
	}
	Daily = RollUp{
		Table: "usage_daily",
		fields: `{"key": ["customer", "day"], "columns": [
			{"name": "customer", "type": "text", "from": "subject"},
			{"name": "day", "type": "date", "from": "time", "bucket": "day"},
			{"name": "users", "type": "int", "from": "data.user", "merge": "distinct"},
			{"name": "p95_ms", "type": "float", "from": "data.ms", "merge": "quantile", "quantile": 0.95}]}`,
		selected: "customer, '', day, users, p95_ms, 0",
		keyOf:    func(e *Event) rowKey { return rowKey{e.Customer, "", e.Time.Truncate(24 * time.Hour).Unix()} },
		holds:    nearSketches(0.01),
	}
	Monthly = RollUp{
		Table: "usage_monthly",
		fields: `{"key": ["customer", "month"], "columns": [
			{"name": "customer", "type": "text", "from": "subject"},
			{"name": "month", "type": "date", "from": "time", "bucket": "month"},
			{"name": "input", "type": "int", "from": "data.usage.input", "merge": "sum"}]}`,
		selected: "customer, '', month, input, 0, 0",
		keyOf: func(e *Event) rowKey {
			return rowKey{e.Customer, "", time.Date(e.Time.Year(), e.Time.Month(), 1, 0, 0, 0, 0, time.UTC).Unix()}
		},
		holds: func(group []*Event, numbers [3]float64) bool { return numbers[0] == totals(group).input },
	}
)

// A usage is the number of some events, and the sums of their input and their output.
type usage struct{ calls, input, output float64 }

func totals(group []*Event) (sums usage) {
	for _, e := range group {
		sums.calls++
		sums.input += float64(e.Input)
		sums.output += float64(e.Output)
	}
	return sums
}

// CoarseDaily is Daily for a system whose p95 may be out by a larger share than mergeq's 1%.
func CoarseDaily(share float64) RollUp {
	coarse := Daily
	coarse.holds = nearSketches(share)
	return coarse
}

func nearSketches(p95Share float64) func([]*Event, [3]float64) bool {
	return func(group []*Event, numbers [3]float64) bool {
		return nearDistinctUsers(group, numbers[0]) && nearP95(group, numbers[1], p95Share)
	}
}

// nearDistinctUsers wants an exact count up to 320, and above that allows five standard errors.
func nearDistinctUsers(group []*Event, estimate float64) bool {
	users := map[int]bool{}
	for _, e := range group {
		users[e.User] = true
	}
	exact := float64(len(users))
	if exact <= 320 {
		return estimate == exact
	}
	const standardError = 0.017
	return math.Abs(estimate-exact) <= 5*standardError*exact
}

// nearP95 allows a share around the two values that the quantile lies between.
func nearP95(group []*Event, estimate, share float64) bool {
	var times []float64
	for _, e := range group {
		times = append(times, float64(e.MS))
	}
	slices.Sort(times)
	rank := 0.95 * float64(len(times)-1)
	slack := share + 1e-9
	return estimate >= times[int(rank)]*(1-slack) && estimate <= times[int(math.Ceil(rank))]*(1+slack)
}

// Verify checks every row of the tables.
func (events Events) Verify(ctx context.Context, db *sql.DB, tables ...RollUp) error {
	var group errgroup.Group
	for _, r := range tables {
		group.Go(func() error {
			if err := r.verify(ctx, db, events); err != nil {
				return fmt.Errorf("verify %s: %w", r.Table, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (r RollUp) verify(ctx context.Context, db *sql.DB, events Events) error {
	groups := events.group(r.keyOf)
	rows, err := db.QueryContext(ctx, "SELECT "+r.selected+" FROM "+r.Table)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var key rowKey
		var period string
		var numbers [3]float64
		if err := rows.Scan(&key.customer, &key.model, &period, &numbers[0], &numbers[1], &numbers[2]); err != nil {
			return err
		}
		key.period, err = parsePeriod(period)
		if err != nil {
			return err
		}
		if groups[key] == nil || !r.holds(groups[key], numbers) {
			return fmt.Errorf("the row %v holds %v, which its %d events do not give", key, numbers, len(groups[key]))
		}
		delete(groups, key)
	}
	if err := rows.Err(); err != nil {
		return err
	}
	if len(groups) > 0 {
		return fmt.Errorf("%d rows are missing", len(groups))
	}
	return nil
}

// parsePeriod reads a time or a date, as either database's driver gives it.
func parsePeriod(text string) (int64, error) {
	layout := time.RFC3339
	if len(text) == len(time.DateOnly) {
		layout = time.DateOnly
	}
	period, err := time.Parse(layout, text)
	return period.Unix(), err
}
